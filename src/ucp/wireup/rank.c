/* Keeps a list of paths in order, as they are found. */
#include "rank.h"

#include <ucs/sys/endian.h>

ucp_ranking_t ucp_ranking_start(uct_path_t paths[UCP_MAX_PATHS], const uct_id_t *self,
                                const uct_id_t *peer)
{
    return (ucp_ranking_t){.paths = paths,
                           .seed  = ucs_load_le64(self->bytes) ^ ucs_load_le64(peer->bytes)};
}

uint64_t ucp_device_hash(uint64_t seed, const char *name)
{
    for (; *name != '\0'; ++name) {
        seed = (seed ^ (uint8_t)*name) * UINT64_C(0x9e3779b97f4a7c15);
        seed = (seed ^ (seed >> 29)) * UINT64_C(0xd6e8feb86659fd93);
        seed ^= seed >> 32;
    }
    return seed;
}

int ucp_path_is_better(const uct_path_t *path, const uct_path_t *other)
{
    return (path->rank != other->rank) ? (path->rank < other->rank)
                                       : (uct_path_speed(path) > uct_path_speed(other));
}

static uint64_t ucp_ranking_hash(const ucp_ranking_t *ranking, const uct_path_t *path)
{
    return ucp_device_hash(ranking->seed, path->device) +
           ucp_device_hash(ranking->seed, path->remote_device);
}

/* Devices of one name are likely to be on one rail, even where all rails share a subnet. */
static int ucp_path_is_crossed(const uct_path_t *path)
{
    return strcmp(path->device, path->remote_device) != 0;
}

static int ucp_ranking_precedes(const ucp_ranking_t *ranking, const uct_path_t *path,
                                const uct_path_t *other)
{
    if (ucp_path_is_better(path, other) || ucp_path_is_better(other, path)) {
        return ucp_path_is_better(path, other);
    }
    if (ucp_path_is_crossed(path) != ucp_path_is_crossed(other)) {
        return ucp_path_is_crossed(other);
    }
    return ucp_ranking_hash(ranking, path) < ucp_ranking_hash(ranking, other);
}

/* Whether `path` leaves `other` with nothing to add. Several devices may each have their own way to
 * one destination. But paths that are tried one at a time, and indirect ones, keep only the best.
 */
static int ucp_ranking_covers(const ucp_ranking_t *ranking, const uct_path_t *path,
                              const uct_path_t *other)
{
    if ((path->iface->component != other->iface->component) ||
        (memcmp(&path->address, &other->address, sizeof(path->address)) != 0)) {
        return 0;
    }
    if (path->reach != other->reach) {
        return path->reach < other->reach;
    }
    return (path->is_certain || (path->reach == UCT_REACH_INDIRECT) ||
            (strcmp(path->device, other->device) == 0)) &&
           !ucp_ranking_precedes(ranking, other, path);
}

static int ucp_ranking_has_cover(const ucp_ranking_t *ranking, const uct_path_t *path)
{
    for (unsigned i = 0; i < ranking->count; ++i) {
        if (ucp_ranking_covers(ranking, &ranking->paths[i], path)) {
            return 1;
        }
    }
    return 0;
}

static int ucp_ranking_has_use_for(const ucp_ranking_t *ranking, const uct_path_t *path)
{
    return ((ranking->count < UCP_MAX_PATHS) ||
            ucp_ranking_precedes(ranking, path, &ranking->paths[UCP_MAX_PATHS - 1])) &&
           !ucp_ranking_has_cover(ranking, path);
}

void ucp_ranking_add(ucp_ranking_t *ranking, const uct_path_t *path)
{
    uct_path_t *paths = ranking->paths, checked;
    unsigned    place = 0;

    /* The check can only make a path worse. */
    if (!ucp_ranking_has_use_for(ranking, path)) {
        return;
    }
    checked = *path;
    uct_ip_check_route(&ranking->routes, &checked);
    if (!ucp_ranking_has_use_for(ranking, &checked)) {
        return;
    }

    for (unsigned i = 0; i < ranking->count; ++i) {
        if (!ucp_ranking_covers(ranking, &checked, &paths[i])) {
            paths[place++] = paths[i];
        }
    }

    place -= (place == UCP_MAX_PATHS);
    ranking->count = place + 1;
    for (; (place > 0) && ucp_ranking_precedes(ranking, &checked, &paths[place - 1]); --place) {
        paths[place] = paths[place - 1];
    }
    paths[place] = checked;
}

unsigned ucp_ranking_finish(ucp_ranking_t *ranking)
{
    ucs_routes_cleanup(&ranking->routes);
    return ranking->count;
}
