/* Keeps a peer's address for a session, lists the paths again, and weighs a CM's socket against
 * them. */
#include "paths.h"

#include "rank.h"

#include <stdlib.h>

typedef struct ucp_paths {
    ucp_device_t            device;
    uct_link_iface_t       *met_by; /* or NULL */
    struct sockaddr_storage met_at;
    uint8_t                 address[];
} ucp_paths_t;

static void ucp_paths_set(ucp_session_t *session, ucp_paths_t *kept)
{
    ucs_async_lock(session->worker->uct->async);
    free(session->wireup.paths);
    session->wireup.paths = kept;
    ucs_async_unlock(session->worker->uct->async);
}

int ucp_paths_keep(ucp_session_t *session, const uint8_t *address, const ucp_device_t *device,
                   const struct sockaddr_storage *met_at, uct_link_iface_t *met_by)
{
    ucp_paths_t *kept;

    if ((session->wireup.paths != NULL) && (met_by == NULL)) {
        return 1;
    }

    kept = calloc(1, sizeof(*kept) + ucp_address_length(address));
    if (kept == NULL) {
        return 0;
    }

    kept->device = *device;
    kept->met_by = met_by;
    if (met_by != NULL) {
        kept->met_at = *met_at;
    }
    memcpy(kept->address, address, ucp_address_length(address));
    ucp_paths_set(session, kept);
    return 1;
}

void ucp_paths_drop(ucp_session_t *session)
{
    ucp_paths_set(session, NULL);
}

uct_path_t ucp_paths_to_socket(const ucp_worker_t *worker, const ucp_device_t *device,
                               uct_link_iface_t *iface, const struct sockaddr_storage *remote)
{
    uct_path_t   best   = {.iface   = iface,
                           .rank    = UCT_IP_RANK_UDP - 1,
                           .reach   = UCT_REACH_INDIRECT,
                           .address = *remote};
    ucs_routes_t routes = {0};

    /* A scope has chosen the device already, and no IPv6 source leads to a mapped IPv4 address. */
    for (unsigned i = 0;
         (i < worker->num_netdevs) && !ucs_inet_needs_scope(remote) && !ucs_inet_is_mapped(remote);
         ++i) {
        uct_path_t path = {.address = *remote};

        if (((device->name[0] == '\0') || (strcmp(device->name, worker->netdevs[i].device) == 0)) &&
            uct_ip_make_path(&worker->netdevs[i], iface, UCT_IP_RANK_TCP, &path) &&
            ucp_path_is_better(&path, &best)) {
            uct_ip_check_route(&routes, &path);
            best = ucp_path_is_better(&path, &best) ? path : best;
        }
    }
    ucs_routes_cleanup(&routes);

    if ((iface != NULL) && (best.name[0] == '\0')) {
        ucs_snprintf_safe(best.name, sizeof(best.name), "%s to %s", iface->component->name,
                          ucs_inet_name(remote).text);
    }
    return best;
}

/* The peer's own ports are known to be its own, so the place of meeting goes after them. */
static unsigned ucp_paths_add_meeting(const ucp_worker_t *worker, const ucp_paths_t *kept,
                                      uct_path_t paths[UCP_MAX_PATHS], unsigned count)
{
    uct_path_t meeting;
    unsigned   place = 0;

    for (unsigned i = 0; i < count; ++i) {
        if ((paths[i].iface->component == kept->met_by->component) &&
            ucs_inet_is_same_ip(&paths[i].address, &kept->met_at) &&
            (ucs_inet_port(&paths[i].address) == ucs_inet_port(&kept->met_at))) {
            return count;
        }
        place += (paths[i].rank < UCT_IP_RANK_UDP);
    }

    meeting       = ucp_paths_to_socket(worker, &kept->device, kept->met_by, &kept->met_at);
    meeting.rank  = UCT_IP_RANK_UDP - 1;
    meeting.reach = UCT_REACH_INDIRECT;
    count -= (count == UCP_MAX_PATHS);
    place = (place < count) ? place : count;
    memmove(&paths[place + 1], &paths[place], (count - place) * sizeof(*paths));
    paths[place] = meeting;
    return count + 1;
}

unsigned ucp_session_list_paths(const ucp_session_t *session, uct_path_t paths[UCP_MAX_PATHS])
{
    const ucp_paths_t *kept;
    unsigned           count = 0;

    ucs_async_lock(session->worker->uct->async);
    kept = session->wireup.paths;
    if (kept != NULL) {
        count = ucp_address_list_paths(session->worker, kept->address, &kept->device, paths);
    }
    if ((kept != NULL) && (kept->met_by != NULL)) {
        count = ucp_paths_add_meeting(session->worker, kept, paths, count);
    }
    ucs_async_unlock(session->worker->uct->async);
    return count;
}

/* A listener on IPv6's wildcard shows an IPv4 address as the end of an IPv6 one. */
static int ucp_paths_is_end(const struct sockaddr_storage *end,
                            const struct sockaddr_storage *address)
{
    size_t         end_size, size;
    const uint8_t *end_ip = ucs_inet_ip(end, &end_size), *ip = ucs_inet_ip(address, &size);

    return ((end_size == size) || ((end_size > size) && ucs_inet_is_mapped(end))) &&
           (memcmp(end_ip + end_size - size, ip, size) == 0);
}

static int ucp_path_has_ends(const uct_path_t *path, const struct sockaddr_storage *local,
                             const struct sockaddr_storage *remote)
{
    return ucp_paths_is_end(remote, &path->address) &&
           ((path->local.ss_family == AF_UNSPEC) || ucp_paths_is_end(local, &path->local));
}

/* A link with no IP socket of its own belongs to the interface of one device. */
int ucp_path_carries(const uct_path_t *path, const uct_link_t *link)
{
    struct sockaddr_storage local = {0}, remote = {0};
    socklen_t               local_size = sizeof(local), remote_size = sizeof(remote);

    if (path->iface->component != link->iface->component) {
        return 0;
    }
    if ((getsockname(link->fd, (struct sockaddr *)&local, &local_size) != 0) ||
        (getpeername(link->fd, (struct sockaddr *)&remote, &remote_size) != 0) ||
        (path->device[0] == '\0')) {
        return path->iface == link->iface;
    }
    return ucp_path_has_ends(path, &local, &remote);
}

static int ucp_paths_excludes(const ucp_session_t *session, const struct sockaddr_storage *local)
{
    const ucp_paths_t *kept = session->wireup.paths;
    char               device[IFNAMSIZ];

    if (ucs_netdev_name_of((const struct sockaddr *)local, device, sizeof(device)) != UCS_OK) {
        return 0;
    }
    return ((kept != NULL) && (kept->device.name[0] != '\0'))
               ? (strcmp(kept->device.name, device) != 0)
               : (ucp_worker_find_netdev(session->worker, device) == NULL);
}

static unsigned ucp_paths_before_socket(const ucp_session_t *session, const ucp_socket_ends_t *ends,
                                        uct_path_t *socket, uct_path_t *paths, unsigned count)
{
    const uct_component_t *component     = socket->iface->component;
    const uct_path_t      *own           = NULL;
    unsigned               kept          = 0;
    int                    has_passed_cm = 0;

    /* Within a network namespace, every address leads through loopback. A socket that is on no
     * path, and not excluded, has come through NAT, past which the paths are unlikely to lead. */
    if (session->peer.net_id != session->worker->self.net_id) {
        for (unsigned i = 0; (i < count) && (own == NULL); ++i) {
            if ((paths[i].iface->component == component) &&
                ucp_path_has_ends(&paths[i], ends->local, ends->remote)) {
                own = &paths[i];
            }
        }
        socket->is_fallback =
            ends->is_excluded || ((own == NULL) && ucp_paths_excludes(session, ends->local));
    }
    if (own != NULL) {
        socket->rank         = own->rank;
        socket->speed        = own->speed;
        socket->remote_speed = own->remote_speed;
    }

    /* The transports that rank above the first with a CM are better than any socket. */
    for (unsigned i = 0; i < count; ++i) {
        has_passed_cm |= (paths[i].iface->component->cm_class != NULL);
        if (!has_passed_cm ||
            ((paths[i].iface->component == component) &&
             (socket->is_fallback || ((own != NULL) && ucp_path_is_better(&paths[i], socket))))) {
            paths[kept++] = paths[i];
        }
    }
    return kept;
}

unsigned ucp_paths_to_try(const ucp_session_t *session, const uint8_t *address,
                          const ucp_socket_ends_t *ends, uct_path_t *socket,
                          uct_path_t paths[UCP_MAX_PATHS])
{
    const ucp_paths_t *kept  = session->wireup.paths;
    unsigned           count = ucp_address_list_paths(session->worker, address,
                                            (kept != NULL) ? &kept->device : NULL, paths);

    return (socket->iface != NULL) ? ucp_paths_before_socket(session, ends, socket, paths, count)
                                   : count;
}
