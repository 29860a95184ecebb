/* What the simulator's two kinds of link share. Each starts as one of transport.c's, and becomes
 * one of resumable.c's when it opens, if its hellos have agreed on that. */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "network.h"

#include <uct/link/link_iface.h>

typedef struct sim_link {
    uct_link_t        super;
    sim_socket_t     *socket;
    int               is_started;
    int               is_accepted;   /* the other node has answered this connector */
    int               owes_writable; /* it has held a frame, or had no room */
    sim_packet_t     *reserved;
    ucs_list_link_t   held;
    ucs_async_timer_t departure; /* of the held frames, if progress does not come first */
    uint64_t          written;   /* the position of the last frame that was committed */
    uint64_t          left;      /* and of the last that is no longer held */
    size_t            capacity;  /* unread bytes at which it is full */
    ucs_list_link_t   gets;
} sim_link_t;

/* transport.c */

void sim_link_attach(uct_link_t *link, sim_socket_t *socket);

/* A node's address on a path. */
struct sockaddr_storage sim_address(unsigned node, unsigned path);

/* resumable.c */

extern const struct uct_resume_ops sim_resume_ops;

/* The memory of a link of either kind, zeroed. */
sim_link_t *sim_resumable_new(ucs_async_context_t *async);
void        sim_resumable_cleanup(uct_link_t *link);

void     sim_resumable_start(uct_link_t *link);
unsigned sim_resumable_progress(uct_link_t *link);
void     sim_resumable_on_arrival(uct_link_t *link);

#endif
