/* Turns a stream's bytes into a connection manager's events, and its messages into bytes. */
#include "cm_stream.h"
#include "cm_ep.h"
#include "cm_wire.h"

#include <uct/link/handshake.h>

#include <errno.h>

static uct_cm_stream_ep_t *uct_cm_stream_ep(uct_cm_ep_t *ep)
{
    return ucs_derived_of(ep, uct_cm_stream_ep_t);
}

static void uct_cm_stream_drop(uct_pending_accept_t *pending)
{
    uct_cm_ep_on_loss(&ucs_container_of(pending, uct_cm_stream_ep_t, pending)->super,
                      UCS_ERR_CANCELED, "the listener stopped waiting for it");
}

void uct_cm_stream_accept(uct_cm_ep_t *ep)
{
    uct_pending_accept_add(&uct_cm_stream_ep(ep)->pending, ep->listener->acceptor,
                           uct_cm_stream_drop);
}

void uct_cm_stream_detach(uct_cm_ep_t *base)
{
    uct_cm_stream_ep_t *ep = uct_cm_stream_ep(base);

    uct_pending_accept_remove(&ep->pending);
    if (ep->waits_at != NULL) {
        --ep->waits_at->num_waiting;
        ep->waits_at = NULL;
    }
}

ucs_status_t uct_cm_stream_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    uint8_t bytes[UCT_CM_WIRE_MSG_MAX];
    int     error = ep->cls->stream_io->write(ep, bytes, uct_cm_wire_pack(msg, bytes));

    return (error == 0) ? UCS_OK : uct_cm_ip_status(error);
}

static void uct_cm_stream_finish_connect(uct_cm_ep_t *ep)
{
    int error = ep->cls->stream_io->check(ep);

    if (error == 0) {
        error = ep->cls->stream_io->consume(ep, 0);
    }

    if (error == 0) {
        uct_cm_ep_on_route(ep);
    } else if (error != EINPROGRESS) {
        uct_cm_ip_lose(ep, error);
    }
}

static void uct_cm_stream_deliver(uct_cm_stream_ep_t *ep, const uct_cm_msg_t *msg)
{
    int error =
        ep->super.cls->stream_io->consume(&ep->super, UCT_CM_WIRE_HEADER_SIZE + msg->length);

    if (error != 0) {
        uct_cm_ip_lose(&ep->super, error);
        return;
    }

    if (ep->pending.acceptor != NULL) {
        ep->waits_at = ep->pending.acceptor;
        ++ep->waits_at->num_waiting;
        uct_pending_accept_remove(&ep->pending);
    }
    uct_cm_ep_on_message(&ep->super, msg);
}

static int uct_cm_stream_brings_hello(const uct_cm_ep_t *ep, const uint8_t *bytes, size_t length)
{
    return (ep->state == UCT_CM_ARRIVING) && (ep->listener->hello_cb != NULL) &&
           (ep->cls->ep_release != NULL) && uct_hello_is_start(bytes, length);
}

static void uct_cm_stream_receive(uct_cm_ep_t *ep)
{
    uint8_t               bytes[UCT_CM_WIRE_MSG_MAX];
    uct_cm_stream_input_t input = ep->cls->stream_io->peek(ep, bytes, sizeof(bytes));
    uct_cm_msg_t          msg;
    uct_cm_wire_verdict_t verdict = uct_cm_wire_parse(bytes, input.length, &msg);

    /* The client may have handed its socket to a link before the server could do so too. */
    if ((verdict == UCT_CM_WIRE_FOREIGN) && (ep->state == UCT_CM_ACCEPTED) &&
        (ep->cls->ep_release != NULL)) {
        verdict = UCT_CM_WIRE_PARTIAL;
    }

    if ((verdict == UCT_CM_WIRE_FOREIGN) && uct_cm_stream_brings_hello(ep, bytes, input.length)) {
        if (input.length >= UCT_HELLO_SIZE) {
            ep->listener->hello_cb(ep->cls->ep_release(ep), bytes);
            uct_cm_ep_free(ep);
            return;
        }
        verdict = UCT_CM_WIRE_PARTIAL;
    }

    switch (verdict) {
    case UCT_CM_WIRE_WHOLE:
        uct_cm_stream_deliver(uct_cm_stream_ep(ep), &msg);
        break;
    case UCT_CM_WIRE_PARTIAL:
        if (input.has_ended) {
            uct_cm_ip_lose(ep, input.error);
        }
        break;
    case UCT_CM_WIRE_FOREIGN:
        uct_cm_ep_on_loss(ep, UCS_ERR_UNSUPPORTED,
                          "the peer does not speak Weft's connection protocol; check the port, and "
                          "that both sides run on Weft");
        break;
    case UCT_CM_WIRE_OTHER_VERSION:
        if (!ep->is_client) {
            /* Any message shows the client our version, so that it can say what is wrong. */
            uct_cm_stream_send(ep, &(uct_cm_msg_t){.type = UCT_CM_MSG_REJECT});
        }
        uct_cm_ep_on_loss(ep, UCS_ERR_UNSUPPORTED,
                          "the peer's protocol is not version %d; run the same version of Weft on "
                          "both sides",
                          UCT_CM_WIRE_VERSION);
        break;
    case UCT_CM_WIRE_MALFORMED:
        uct_cm_ep_on_loss(ep, UCS_ERR_IO_ERROR, "the peer sent a malformed message");
        break;
    }
}

void uct_cm_stream_on_event(uct_cm_ep_t *ep)
{
    if (ep->state == UCT_CM_RESOLVING) {
        uct_cm_stream_finish_connect(ep);
    } else {
        uct_cm_stream_receive(ep);
    }
}
