/* Flow control. A receiver always reads its links, so what bounds its memory is credit: a sender
 * may send payload ahead of a receive only as far as the receiver has agreed to store it.
 *
 * Each session starts with a floor. More is lent from the worker's pool, to a sender that asks or
 * that keeps using what it has. As the pool runs low, that is taken back: from a busy sender by
 * not renewing it, and from an idle one by asking. The same happens when the process runs short of
 * memory (reserve.h).
 *
 * A session also has a fixed overdraft, outside the pool. It pays for injects when credit is
 * refused, since their sender may be gone by the time that a receive is posted. */
#ifndef UCP_CREDIT_H
#define UCP_CREDIT_H

#include "session.h"

BEGIN_C_DECLS

enum {
    UCP_CREDIT_FLOOR     = 256 * 1024,
    UCP_CREDIT_OVERDRAFT = 4 * 1024 * 1024,
    UCP_MAX_ENVELOPES    = 4 * 1024 * 1024, /* from one peer, unanswered */

    /* A stored payload takes a block, which starts with a record of up to UCP_STORE_RECORD bytes.
     */
    UCP_STORE_RECORD   = 192,
    UCP_STORE_OVERHEAD = UCP_STORE_RECORD + 16,
    UCP_STORE_SMALL    = 256,
    UCP_STORE_MEDIUM   = 1280
};

/* What it costs to store a payload, in bytes really allocated. Both sides must agree on this. */
static inline size_t ucp_credit_charge(size_t length)
{
    size_t size = length + UCP_STORE_OVERHEAD;

    return (size <= UCP_STORE_SMALL)    ? (size_t)UCP_STORE_SMALL
           : (size <= UCP_STORE_MEDIUM) ? (size_t)UCP_STORE_MEDIUM
                                        : size;
}

void ucp_credit_init(ucp_session_t *session);

/* The sender. UCS_OK: there is that much. UCS_ERR_NO_RESOURCE: the peer has been asked for it.
 * UCS_ERR_BUSY: the peer has refused, for now. */
ucs_status_t ucp_credit_check(ucp_session_t *session, size_t charge);

void ucp_credit_on_grant(ucp_session_t *session, uint64_t bytes, ucp_grant_t kind);

void ucp_credit_on_recall(ucp_session_t *session);

/* The receiver. Returns whether the peer had the credit to send this. */
static inline int ucp_credit_admit(ucp_session_t *session, size_t charge)
{
    if (ucs_unlikely(charge > session->rx.credit)) {
        return 0;
    }
    session->rx.credit -= charge;
    return 1;
}

void ucp_credit_repay(ucp_session_t *session);

/* An admitted payload is no longer stored, or never had to be. */
static inline void ucp_credit_refund(ucp_session_t *session, size_t charge)
{
    session->rx.owed += charge;
    if (ucs_unlikely(session->rx.owed >= session->rx.repay_at)) {
        ucp_credit_repay(session);
    }
}

/* Admits and refunds in one, or returns 0 if either would take more than counting. */
static inline int ucp_credit_pass(ucp_session_t *session, size_t charge)
{
    if ((charge > session->rx.credit) || (session->rx.owed + charge >= session->rx.repay_at)) {
        return 0;
    }
    session->rx.credit -= charge;
    session->rx.owed += charge;
    return 1;
}

/* As ucp_credit_admit() and ucp_credit_refund(), for a message with UCP_EXT_OVERDRAFT. */
int  ucp_credit_admit_to_overdraft(ucp_session_t *session, size_t charge);
void ucp_credit_refund_overdraft(ucp_session_t *session, size_t charge);

void ucp_credit_on_need(ucp_session_t *session, uint64_t bytes);

/* Asks every sender for the credit that it has no use for. */
void ucp_credit_recall_all(ucp_worker_t *worker);

/* Returns whether the peer had that much to give back. */
int ucp_credit_on_return(ucp_session_t *session, uint64_t bytes);

/* The session has ended: all but what is stored goes back to the pool. */
void ucp_credit_close(ucp_session_t *session);

END_C_DECLS

#endif
