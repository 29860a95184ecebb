/* Lends, returns and asks for credit. */
#include "credit.h"

#include "reserve.h"
#include "send.h"

#include <ucs/sys/math.h>

/* A busy session's window grows to this unasked, so that grants are rare. It is no more than a
 * socket can hold, so that what a sender may complete can reach a peer that makes no call. */
#define UCP_CREDIT_STEADY_WINDOW ((size_t)6 << 20)
#define UCP_CREDIT_DEFAULT_POOL  ((size_t)256 << 20)

static size_t ucp_credit_pool(const ucp_worker_t *worker)
{
    size_t limit = worker->resources->config.settings->unexpected_limit;

    return (limit == UCS_MEMUNITS_AUTO) ? UCP_CREDIT_DEFAULT_POOL : ucs_min(limit, SIZE_MAX / 4);
}

void ucp_credit_init(ucp_session_t *session)
{
    session->tx.credit = session->rx.credit = session->rx.window = UCP_CREDIT_FLOOR;
    session->rx.repay_at                                         = UCP_CREDIT_FLOOR / 2;
    session->tx.overdraft = session->rx.overdraft = UCP_CREDIT_OVERDRAFT;
    ucs_list_head_init(&session->rx.borrower);
}

ucs_status_t ucp_credit_check(ucp_session_t *session, size_t charge)
{
    if (session->tx.credit >= charge) {
        return UCS_OK;
    }

    if (session->tx.credit_state == UCP_CREDIT_FLOWING) {
        session->tx.credit_state = UCP_CREDIT_ASKED;
        ucp_session_count(session, UCP_SESSION_STAT_CREDIT_WAITS);
        ucp_send_ctrl(session, UCP_CTRL_NEED, charge, 0, 0);
    }
    return (session->tx.credit_state == UCP_CREDIT_ASKED) ? UCS_ERR_NO_RESOURCE : UCS_ERR_BUSY;
}

void ucp_credit_on_grant(ucp_session_t *session, uint64_t bytes, ucp_grant_t kind)
{
    if (kind == UCP_GRANT_OVERDRAFT) {
        session->tx.overdraft =
            ucs_min(session->tx.overdraft + bytes, (size_t)UCP_CREDIT_OVERDRAFT);
        return;
    }

    session->tx.credit += bytes;
    if (kind == UCP_GRANT_REFUSED) {
        session->tx.credit_state = UCP_CREDIT_DENIED;
        ucp_session_count(session, UCP_SESSION_STAT_CREDIT_REFUSALS);
        return;
    }
    if ((kind == UCP_GRANT_ANSWER) || (session->tx.credit_state == UCP_CREDIT_DENIED)) {
        session->tx.credit_state = UCP_CREDIT_FLOWING;
    }
    ucp_send_resume_all(session);
}

void ucp_credit_on_recall(ucp_session_t *session)
{
    size_t spare = (!ucp_send_has_backlog(session) && (session->tx.credit > UCP_CREDIT_FLOOR))
                       ? (session->tx.credit - UCP_CREDIT_FLOOR)
                       : 0;

    session->tx.credit -= spare;
    session->tx.returned += spare;
    ucp_send_ctrl(session, UCP_CTRL_RETURN, spare, 0, 0);
}

/* Puts a session that holds more than the floor last in line to be asked for it. */
static void ucp_credit_note_borrower(ucp_session_t *session)
{
    ucs_list_del_init(&session->rx.borrower);
    if (session->rx.credit > UCP_CREDIT_FLOOR) {
        ucs_list_add_tail(&session->worker->borrowers, &session->rx.borrower);
    }
}

static void ucp_credit_recall(ucp_session_t *session)
{
    ucs_list_del_init(&session->rx.borrower);
    ucp_send_ctrl(session, UCP_CTRL_RECALL, 0, 0, 0);
}

/* While the pool is low, each grant asks the sender that has gone longest without one. */
static void ucp_credit_recall_oldest(ucp_session_t *session)
{
    ucp_worker_t  *worker = session->worker;
    ucp_session_t *oldest;

    if (ucs_list_is_empty(&worker->borrowers) ||
        (worker->credit_lent + UCP_CREDIT_STEADY_WINDOW <= ucp_credit_pool(worker) / 2)) {
        return;
    }

    oldest = ucs_list_head(&worker->borrowers, ucp_session_t, rx.borrower);
    if (oldest != session) {
        ucp_credit_recall(oldest);
    }
}

void ucp_credit_recall_all(ucp_worker_t *worker)
{
    while (!ucs_list_is_empty(&worker->borrowers)) {
        ucp_credit_recall(ucs_list_head(&worker->borrowers, ucp_session_t, rx.borrower));
    }
}

static void ucp_credit_lend(ucp_session_t *session, size_t bytes)
{
    session->worker->credit_lent += bytes;
    session->rx.window += bytes;
    session->rx.owed += bytes;
}

static void ucp_credit_shrink(ucp_session_t *session, size_t window)
{
    if (session->rx.window > window) {
        size_t bytes = ucs_min(session->rx.owed, session->rx.window - window);

        session->worker->credit_lent -= bytes;
        session->rx.window -= bytes;
        session->rx.owed -= bytes;
    }
}

static void ucp_credit_grant(ucp_session_t *session, ucp_grant_t kind)
{
    size_t bytes = session->rx.owed;

    session->rx.credit += bytes;
    session->rx.owed = 0;

    /* One that was refused will not ask again, so it hears early of any change. */
    session->rx.repay_at = (kind == UCP_GRANT_REFUSED)
                               ? (UCP_CREDIT_FLOOR / 4)
                               : (ucs_min(session->rx.window, UCP_CREDIT_STEADY_WINDOW) / 2);
    ucp_send_ctrl(session, UCP_CTRL_CREDIT, bytes, kind, 0);
    ucp_credit_note_borrower(session);
    ucp_credit_recall_oldest(session);
}

void ucp_credit_repay(ucp_session_t *session)
{
    ucp_worker_t *worker = session->worker;
    size_t        plenty = ucp_credit_pool(worker) / 2;
    int           is_low;

    if (session->state == UCP_SESSION_ENDED) {
        ucp_credit_shrink(session, UCP_CREDIT_FLOOR);
        return;
    }

    /* Half of the pool is kept for those that ask. */
    is_low = (worker->credit_lent > plenty) || !ucp_reserve_cover(worker, worker->credit_lent);
    ucp_credit_shrink(session, is_low ? UCP_CREDIT_FLOOR : UCP_CREDIT_STEADY_WINDOW);
    if (session->rx.window < UCP_CREDIT_STEADY_WINDOW) {
        size_t more = ucs_min(session->rx.window, UCP_CREDIT_STEADY_WINDOW - session->rx.window);

        if ((worker->credit_lent + more <= plenty) &&
            ucp_reserve_cover(worker, worker->credit_lent + more)) {
            ucp_credit_lend(session, more);
        }
    }
    ucp_credit_grant(session, UCP_GRANT_UNASKED);
}

int ucp_credit_admit_to_overdraft(ucp_session_t *session, size_t charge)
{
    if (charge > session->rx.overdraft) {
        return 0;
    }
    session->rx.overdraft -= charge;
    ++session->rx.num_uncharged;
    return 1;
}

void ucp_credit_refund_overdraft(ucp_session_t *session, size_t charge)
{
    session->rx.overdraft += charge;
    ucp_send_ctrl(session, UCP_CTRL_CREDIT, charge, UCP_GRANT_OVERDRAFT, 0);
}

void ucp_credit_on_need(ucp_session_t *session, uint64_t bytes)
{
    ucp_worker_t *worker = session->worker;
    size_t        have   = session->rx.credit + session->rx.owed;
    size_t        lack   = (bytes > have) ? (bytes - have) : 0;
    size_t        spare  = ucp_credit_pool(worker) - worker->credit_lent;
    size_t        loan   = lack;

    /* More than it asks for, or a flood would stop to ask for every message. */
    if (session->rx.owed < session->rx.repay_at) {
        loan = ucs_max(lack,
                       ucs_min(ucs_min(session->rx.window, UCP_CREDIT_STEADY_WINDOW / 4), spare));
    }
    if ((loan > spare) || ((loan > 0) && !ucp_reserve_cover(worker, worker->credit_lent + loan))) {
        loan = 0;
    }

    ucp_credit_lend(session, loan);
    ucp_credit_grant(session, (loan < lack) ? UCP_GRANT_REFUSED : UCP_GRANT_ANSWER);
}

int ucp_credit_on_return(ucp_session_t *session, uint64_t bytes)
{
    if (!ucp_credit_admit(session, bytes)) {
        return 0;
    }

    session->rx.owed += bytes;
    session->rx.returned += bytes;
    ucp_credit_shrink(session, UCP_CREDIT_FLOOR);
    session->rx.repay_at = ucs_min(session->rx.repay_at, session->rx.window / 2);
    ucp_credit_note_borrower(session);
    return 1;
}

void ucp_credit_close(ucp_session_t *session)
{
    size_t unused = session->rx.credit;

    session->rx.credit   = 0;
    session->rx.repay_at = 0;
    ucs_list_del_init(&session->rx.borrower);
    ucp_credit_refund(session, unused);
}
