/* What ties endpoints to the engine.
 *
 * A station is what peers address: an endpoint, or a scalable one with all of its contexts. It is
 * the mailbox of their sessions. A connectionless station has a worker to itself, which gives it an
 * identity; the connected ones of a domain share one for each authorization key. Everything here is
 * called inside the hub. */
#ifndef FAB_STATION_H
#define FAB_STATION_H

#include "endpoint.h"

#include <ucp/session/ep.h>
#include <ucp/session/query.h>

typedef struct fab_engine {
    fab_driver_t       driver;
    ucp_worker_t       worker;
    ucp_context_t     *own_context; /* one with no regions, in place of the domain's; or NULL */
    struct fab_engine *next;        /* among the domain's connections */
} fab_engine_t;

/* Receive context n has the mailbox's queues 2n and 2n + 1. */
typedef enum { FAB_TAGGED, FAB_UNTAGGED, FAB_QUEUES } fab_queue_t;

typedef struct fab_inbox {
    ucp_match_queue_t queues[FAB_QUEUES];
} fab_inbox_t;

typedef struct fab_station {
    ucp_mailbox_t mailbox;
    fab_ep_t     *owner;
    fab_engine_t *engine;    /* once it has started */
    fab_ep_t    **receivers; /* by context; NULL for one that is not open */
    fab_inbox_t  *inboxes;
} fab_station_t;

static UCS_F_ALWAYS_INLINE fab_queue_t fab_queue_of(uint64_t kind)
{
    return (kind & FI_TAGGED) ? FAB_TAGGED : FAB_UNTAGGED;
}

/* engine.c */

/* The caller adds the driver to a hub, and removes it again. */
int  fab_engine_open(ucp_context_t *context, const ucp_worker_options_t *options,
                     fab_engine_t **engine_p);
int  fab_engine_open_for(const fab_ep_t *ep, ucp_worker_options_t options, fab_engine_t **engine_p);
void fab_engine_close(fab_engine_t *engine);

/* station.c */

void fab_inbox_init(fab_inbox_t *inbox);
void fab_inbox_cleanup(fab_inbox_t *inbox);

int  fab_station_init(fab_station_t *station, fab_ep_t *owner, unsigned num_contexts);
void fab_station_cleanup(fab_station_t *station);

/* Makes an endpoint the one that receives for a context, in its own inbox or another's. */
void fab_station_seat(fab_station_t *station, unsigned context, fab_ep_t *ep, fab_inbox_t *shared);

/* The endpoint that a session's frames for a queue are for. NULL if that has been closed. */
fab_ep_t *fab_station_receiver(const ucp_session_t *session, unsigned queue);

/* The vector in which an endpoint's peers are, or NULL. */
fab_av_t *fab_ep_av(const fab_ep_t *ep);

/* Fills in who an entry is from, for an endpoint with FI_SOURCE. */
void fab_request_name_source(fab_request_t *request, const fab_ep_t *ep,
                             const ucp_session_t *sender);

#endif
