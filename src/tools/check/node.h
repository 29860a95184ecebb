/* An agent's interface and its one link. It uses them as the protocols do: after a refusal it sends
 * again only from `writable`. These functions run in the agent, and most can be given as orders. */
#ifndef TOOLS_CHECK_NODE_H
#define TOOLS_CHECK_NODE_H

#include "check.h"
#include "frames.h"

#include <stdatomic.h>

/* More than a link may take while its peer reads nothing. */
#define CHECK_FLOOD_BYTES (256ul << 20)

enum { CHECK_UNTIL_FULL = -1, CHECK_GETS = 3 };

typedef struct {
    /* Set by the command. */
    check_sizes_t sizes;   /* while no frame is in flight */
    atomic_int    may_end; /* else the link's end is a fault */

    /* For the peer. */
    uct_peer_t identity;
    uint8_t    address[UCT_IFACE_ADDRESS_MAX];
    size_t     address_length;
    size_t     max_frame;

    /* For the rules to watch. */
    atomic_int   is_open;
    atomic_int   has_ended; /* after these three are set */
    ucs_status_t status;
    int          heard_goodbye;
    char         reason[UCT_LINK_REASON_MAX];
    atomic_uint  wanted; /* frames that it was told to send */
    atomic_uint  sent;
    atomic_uint  received; /* with none missing */
    atomic_int   is_refused, is_holding;
    atomic_int   is_confirmed; /* what has left is at the peer's host */
    unsigned     flags;        /* the link's */

    /* Bulk payload and direct copies, for rules_fast.c. */
    uint8_t       *memory;
    atomic_ulong   bulk_sent, bulk_received;
    int            is_placing;
    uint32_t       epoch, key;
    int            is_revoked;
    uct_transfer_t gets[CHECK_GETS];
    atomic_uint    gets_done;
    void (*resume)(check_agent_t *self); /* sends something other than numbered frames */

    /* The agent's own. */
    uct_base_worker_t  *worker;
    void               *config;
    uct_link_iface_t   *iface;
    uct_link_handlers_t handlers;
    uct_link_t         *link;
    int                 is_taken; /* under the async lock */
    ucs_time_t          reconnect_at;
    size_t              bytes_sent;
    uint32_t            overtaker; /* a frame that came after a gap, or 0 */
    int                 is_confirming;
    uct_delivery_mark_t mark;
    int                 is_in_link; /* no handler may run */
} check_node_t;

const uct_component_t *check_component(check_agent_t *self);

void check_node_open(check_agent_t *self, long flags);
void check_node_connect(check_agent_t *self, long unused);

/* Sends that many more frames, or CHECK_UNTIL_FULL, now and as room comes. 0: no more. */
void check_node_send(check_agent_t *self, long count);

/* Sets is_confirmed in due course. Nothing may be held. */
void check_node_confirm(check_agent_t *self, long unused);

void check_node_close_link(check_agent_t *self, long unused);
void check_node_close(check_agent_t *self, long unused);

unsigned check_node_progress(check_agent_t *self);

/* Returns whether the agent may sleep. */
int check_node_arm(check_agent_t *self);

/* Go round each call on a link. */
const char *check_node_enter(check_agent_t *self, const char *call);
void        check_node_leave(check_agent_t *self, const char *outer);

/* The agent of a link whose handler is running, which is a fault inside a call on a link. */
check_agent_t *check_node_handle(uct_link_t *link);

/* Notes what commit or gather returned. */
void check_node_note_sent(check_agent_t *self, ucs_status_t status);

#endif
