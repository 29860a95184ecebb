/* The interface and the link behind a simple transport. A message is a frame's type, in one byte,
 * and then the frame. */
#ifndef UCT_ADDON_SIMPLE_H
#define UCT_ADDON_SIMPLE_H

#include "simple_transport.h"

#include <uct/link/drain.h>

typedef struct {
    uct_link_iface_t              super;
    const uct_simple_transport_t *transport;
    void                         *config;
    uct_simple_socket_t           blank; /* what each new socket starts as */
    uct_simple_address_t          address;
    ucs_list_link_t               open; /* links, in the order of the sweep */
    ucs_list_link_t               due;  /* those that progress is to visit */

    uct_linger_t linger;

    /* Each has room for a byte more than a message, so that one that is too long shows. */
    uint8_t *input;
    uint8_t *scrap; /* for links that drain, under the async lock */
} uct_simple_iface_t;

/* While is_held, the service thread may send what is held, so callbacks and `held` need the async
 * lock. A link that flows freely takes no lock. */
typedef struct {
    uct_link_t          super;
    uct_simple_socket_t socket;
    ucs_list_link_t     open;
    ucs_list_link_t     due; /* points to itself unless listed */
    uint32_t            events;
    int                 is_opened; /* the transport's `close` is owed */
    uint8_t            *output;
    int                 is_held; /* the owner's */
    size_t              held;    /* the length of the message in `output` that has yet to leave */
    int                 error;   /* why no more can be sent, or 0 */
    ucs_async_timer_t   retry;
    ucs_time_t          retry_period;
    ucs_time_t          deadline;      /* once it drains; else 0 */
    ucs_time_t          exit_deadline; /* once an exit has found it holding a frame; else 0 */
    uct_drain_terms_t   drain_terms;
    int                 has_warned;
    int                 is_last_more; /* the frame that was last held came with UCT_SEND_MORE */
    int is_trailer; /* it drains, and holds only the goodbye or a frame that came with it */
} uct_simple_link_t;

static inline uct_simple_iface_t *uct_simple_iface(uct_link_iface_t *iface)
{
    return ucs_derived_of(iface, uct_simple_iface_t);
}

uct_link_t *uct_simple_link_new(uct_link_iface_t *iface);

void uct_simple_link_make_due(uct_simple_link_t *link);

/* Sends what is held and delivers what has come. Returns the number of events. */
unsigned uct_simple_link_progress(uct_simple_link_t *link);

/* Waits until a closed link has drained, or has given up. */
void uct_simple_link_finish(uct_link_t *link);

/* Sends what the interface's links hold. */
int uct_simple_check_at_exit(uct_linger_t *linger, int is_late);

#endif
