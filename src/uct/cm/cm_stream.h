/* The connection manager for any reliable stream of bytes. It exchanges the messages of cm_wire.h
 * and bounds a listener's pending accepts, so a transport only opens streams and moves bytes.
 *
 * A message stays in the stream until all of it is there, and only then is it consumed. So an
 * endpoint has no buffer, and never takes a byte from a link that gets the stream next. Everything
 * here runs under the worker's async lock. */
#ifndef UCT_CM_STREAM_H
#define UCT_CM_STREAM_H

#include "cm_ip.h"

#include <uct/link/acceptor.h>

BEGIN_C_DECLS

typedef struct {
    size_t length;
    int    has_ended; /* no further byte will arrive */
    int    error;     /* the cause of the end */
} uct_cm_stream_input_t;

/* A class's stream_io. Errors are errno values, as uct_cm_ip_status() takes them. */
typedef struct uct_cm_stream_io {
    /* The outcome of a client's connecting: 0 once ep->local is known, EINPROGRESS, or an error. */
    int (*check)(uct_cm_ep_t *ep);

    /* Copies up to `max` bytes of input, which stay in the stream. */
    uct_cm_stream_input_t (*peek)(uct_cm_ep_t *ep, void *bytes, size_t max);

    /* Drops `length` bytes, which may be none, and brings another event if more input or the end of
     * the stream is waiting. Returns 0 or an error. */
    int (*consume)(uct_cm_ep_t *ep, size_t length);

    /* Sends all the bytes and returns 0; or returns an error, which an event then reports too. All
     * that one side ever sends is under 4 KiB, so there is no waiting for room. */
    int (*write)(uct_cm_ep_t *ep, const void *bytes, size_t length);
} uct_cm_stream_io_t;

typedef struct {
    uct_cm_ep_t          super;
    uct_pending_accept_t pending;  /* at the listener's acceptor, until the request has arrived */
    uct_acceptor_t      *waits_at; /* from then until the request is answered; or NULL */
} uct_cm_stream_ep_t;

/* Starts to wait for the request of an endpoint from uct_cm_ep_new_arrival(). */
void uct_cm_stream_accept(uct_cm_ep_t *ep);

/* The stream may have connected, got input or ended. The endpoint, its listener and its manager may
 * be gone afterwards. */
void uct_cm_stream_on_event(uct_cm_ep_t *ep);

/* The class's ep_send. */
ucs_status_t uct_cm_stream_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg);

/* Takes an endpoint out of its acceptor's counts, for ep_close and ep_suspend. Idempotent. */
void uct_cm_stream_detach(uct_cm_ep_t *ep);

END_C_DECLS

#endif
