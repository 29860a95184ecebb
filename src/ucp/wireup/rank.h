/* Puts the paths to a peer in order: by reach, which a transport states as their rank, and then by
 * speed. Among equals, a hash of the two identities spreads a host's workers over its devices. Both
 * ends of a pair come to the same order. */
#ifndef UCP_RANK_H
#define UCP_RANK_H

#include <ucp/session/session.h>
#include <ucs/sys/route.h>

BEGIN_C_DECLS

typedef struct {
    uct_path_t  *paths; /* best first */
    unsigned     count;
    uint64_t     seed;
    ucs_routes_t routes;
} ucp_ranking_t;

ucp_ranking_t ucp_ranking_start(uct_path_t paths[UCP_MAX_PATHS], const uct_id_t *self,
                                const uct_id_t *peer);

/* Checks the path's route, and keeps the path unless it adds nothing to those that are there. */
void ucp_ranking_add(ucp_ranking_t *ranking, const uct_path_t *path);

/* Returns the number of paths. */
unsigned ucp_ranking_finish(ucp_ranking_t *ranking);

/* Whether the first path is better than the second, and not only by the hash. */
int ucp_path_is_better(const uct_path_t *path, const uct_path_t *other);

/* A well-mixed number, by which equal devices are ordered. */
uint64_t ucp_device_hash(uint64_t seed, const char *name);

END_C_DECLS

#endif
