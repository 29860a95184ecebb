/* Active messages: a header and a payload, handed to the receiver's callback in the order sent. The
 * payload is given where it arrived, or put together first, or left with the sender for a
 * rendezvous. */
#ifndef UCP_AM_H
#define UCP_AM_H

#include <ucp/session/ep.h>

BEGIN_C_DECLS

enum { UCP_AM_MAX_HEADER = 8192, UCP_AM_MAX_ID = UINT16_MAX };

/* The receiver may have to refuse an eager payload that is longer, so its send waits for a receipt.
 */
enum { UCP_AM_MAX_UNCONFIRMED = 1024 * 1024 };

/* The room that a user's header takes, which keeps the payload after it aligned. */
static inline size_t ucp_am_header_room(size_t header_length)
{
    return (header_length + 7) & ~(size_t)7;
}

void ucp_am_init(ucp_worker_t *worker);

/* Drops the messages that still wait for a handler. */
void ucp_am_cleanup(ucp_worker_t *worker);

ucs_status_t ucp_am_set_handler(ucp_worker_t *worker, unsigned id, const ucp_am_handler_t *handler);

/* Sends a message that is contiguous and fits one frame, without an operation. Returns as a link's
 * commit does, or UCS_ERR_NO_RESOURCE if it needs one. */
ucs_status_t ucp_am_send_short(ucp_ep_t *ep, const ucp_am_send_t *am, const void *data,
                               size_t length, uct_send_mode_t mode);

/* Sends the operation's buffer as op->am says. The header must last until the operation completes;
 * with owns_header, it is then freed. */
void ucp_am_send(ucp_ep_t *ep, ucp_op_t *op);

/* `data` is what a callback was given along with the flag for kept data or for a rendezvous. Both
 * calls end the user's hold on it. */
void ucp_am_recv_data(void *data, ucp_op_t *op);
void ucp_am_release(void *data);

int ucp_am_is_rndv(void *data);

/* Whether `data` is the payload that a running callback has been given without either flag. That
 * cannot be held, but the second call receives it. */
static inline int ucp_am_is_in_place(const ucp_worker_t *worker, const void *data)
{
    return data == worker->am_in_place.data;
}

void ucp_am_recv_in_place(const ucp_worker_t *worker, ucp_op_t *op);

void ucp_am_on_eager(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_am_on_rts(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
