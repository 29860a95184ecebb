/* Gives further lanes the rails that have none, best first, or spreads them over those in use. */
#include "rails.h"

#include "paths.h"

#include <ucs/sys/math.h>

/* A network that is so many times slower than the best is likely there for management. */
enum { UCP_RAILS_MAX_SPEED_RATIO = 8 };

/* The paths that a bundle's lanes of one direction take, with that of lane 0 if it is known. */
typedef struct {
    const uct_path_t *paths[UCP_MAX_LANES];
    int               works[UCP_MAX_LANES]; /* some lane has connected on it */
    unsigned          count;
} ucp_rails_t;

static void ucp_rails_add(ucp_rails_t *rails, const uct_path_t *path, int works)
{
    rails->works[rails->count]   = works;
    rails->paths[rails->count++] = path;
}

/* A device may serve several rails if it is faster than their other ends. */
static int ucp_rails_has_room_for(const ucp_rails_t *rails, const uct_path_t *path)
{
    for (unsigned i = 0; i < rails->count; ++i) {
        int shares_local  = !strcmp(rails->paths[i]->device, path->device);
        int shares_remote = !strcmp(rails->paths[i]->remote_device, path->remote_device);

        if ((shares_local && (path->speed <= path->remote_speed)) ||
            (shares_remote && (path->remote_speed <= path->speed))) {
            return 0;
        }
    }
    return 1;
}

/* Of the paths that work, the one with the fewest lanes; or NULL. */
static const uct_path_t *ucp_rails_least_used(const ucp_rails_t *rails)
{
    const uct_path_t *choice = NULL;
    unsigned          fewest = UCP_MAX_LANES + 1;

    for (unsigned i = 0; i < rails->count; ++i) {
        unsigned count = 0;

        for (unsigned j = 0; j < rails->count; ++j) {
            count += !strcmp(rails->paths[i]->name, rails->paths[j]->name);
        }
        if (rails->works[i] && (count < fewest)) {
            choice = rails->paths[i];
            fewest = count;
        }
    }
    return choice;
}

/* Leaves the paths of lane 0's transport that are rails of their own, and returns their number. */
static unsigned ucp_rails_list(const ucp_session_t *session, uct_path_t paths[UCP_MAX_PATHS])
{
    const uct_link_t *link  = session->lane.link;
    unsigned          total = ucp_session_list_paths(session, paths), count = 0;

    for (unsigned i = 0; i < total; ++i) {
        if ((paths[i].iface->component == link->iface->component) &&
            ((paths[i].reach != UCT_REACH_INDIRECT) || ucp_path_carries(&paths[i], link))) {
            paths[count++] = paths[i];
        }
    }
    return count;
}

static int ucp_rails_offer(ucp_rails_t *rails, ucp_bundle_t *bundle, ucp_direction_t direction,
                           ucp_pairing_t pairing, const uct_path_t *path)
{
    if ((path == NULL) || (ucp_bundle_offer(bundle, direction, pairing, path) == NULL)) {
        return 0;
    }
    ucp_rails_add(rails, path, 0);
    return 1;
}

void ucp_rails_offer_lanes(ucp_bundle_t *bundle, int direction, const unsigned *counts)
{
    uct_path_t  paths[UCP_MAX_PATHS];
    unsigned    count = ucp_rails_list(bundle->session, paths), offered = 0, worst_rank;
    ucp_rails_t rails = {.count = 0};

    if (count == 0) {
        return;
    }

    for (unsigned i = 0; (i < count) && (rails.count == 0); ++i) {
        if (ucp_path_carries(&paths[i], bundle->session->lane.link)) {
            ucp_rails_add(&rails, &paths[i], 1);
        }
    }
    worst_rank = (rails.count > 0) ? rails.paths[0]->rank : paths[0].rank;
    ucp_bundle_for_each (member, bundle, direction) {
        if ((member->number > 0) && (member->state <= UCP_MEMBER_OPEN)) {
            ucp_rails_add(&rails, &member->path, member->state == UCP_MEMBER_OPEN);
        }
    }

    for (unsigned i = 0; (i < count) && (offered < counts[UCP_PAIRING_OTHER]); ++i) {
        if ((paths[i].rank <= worst_rank) && ucp_rails_has_room_for(&rails, &paths[i]) &&
            ((uint64_t)uct_path_speed(&paths[i]) * UCP_RAILS_MAX_SPEED_RATIO >=
             uct_path_speed(&paths[0]))) {
            offered += ucp_rails_offer(&rails, bundle, direction, UCP_PAIRING_OTHER, &paths[i]);
        }
    }
    for (unsigned i = 0; i < counts[UCP_PAIRING_SAME]; ++i) {
        ucp_rails_offer(&rails, bundle, direction, UCP_PAIRING_SAME, ucp_rails_least_used(&rails));
    }
}
