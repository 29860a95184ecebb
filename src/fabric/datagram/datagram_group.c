/* Multicast. A socket hears a group only on its own port, so a group on another gets a socket of
 * its own, which feeds the same receives. */
#include "datagram.h"

#include <fabric/base/provider.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    struct fid_mc   fid;
    fab_datagram_t *ep;
    fab_sockaddr_t  address;
    uint64_t        directions; /* FI_SEND and FI_RECV */
    unsigned        interface;  /* 0: the one that the group is routed to */
    fab_socket_t    socket;     /* closed if the endpoint's own serves */
    ucs_list_link_t list;
} fab_group_t;

const fab_sockaddr_t *fab_group_address(const fab_datagram_t *ep, fi_addr_t address)
{
    const fab_group_t *group;

    ucs_list_for_each (group, &ep->groups, list) {
        if ((group->fid.fi_addr == address) && (group->directions & FI_SEND)) {
            return &group->address;
        }
    }
    return NULL;
}

/* `option` is MCAST_JOIN_GROUP or MCAST_LEAVE_GROUP. */
static int fab_group_change(const fab_group_t *group, int option)
{
    struct group_req request = {.gr_interface = group->interface};
    int              fd      = (group->socket.fd >= 0) ? group->socket.fd : group->ep->socket.fd;
    int              level = (group->address.any.sa_family == AF_INET6) ? IPPROTO_IPV6 : IPPROTO_IP;

    memcpy(&request.gr_group, &group->address, fab_sockaddr_size(&group->address));
    return (setsockopt(fd, level, option, &request, sizeof(request)) == 0) ? 0 : -errno;
}

static int fab_group_reaches_own_socket(const fab_group_t *group)
{
    const fab_sockaddr_t *own = &group->ep->address;

    return ucp_sockaddr_is_wildcard(&own->any)
               ? (fab_sockaddr_port(own) == fab_sockaddr_port(&group->address))
               : (memcmp(own, &group->address, fab_sockaddr_size(own)) == 0);
}

static int fab_group_listen(fab_group_t *group)
{
    fab_sockaddr_t local  = group->address;
    int            result = 0;

    if ((local.any.sa_family == AF_INET6) && (local.ipv6.sin6_scope_id == 0)) {
        local.ipv6.sin6_scope_id = group->interface;
    }
    if (!fab_group_reaches_own_socket(group)) {
        result = fab_datagram_add_socket(group->ep, &group->socket, &local);
    }

    result = result ?: fab_group_change(group, MCAST_JOIN_GROUP);
    if (result != 0) {
        fab_datagram_remove_socket(&group->socket);
    }
    return result;
}

static int fab_group_start(fab_group_t *group, uint64_t flags)
{
    fab_datagram_t *ep = group->ep;
    char            text[UCS_SOCKADDR_STRING_LEN];
    int             result;

    group->interface = fab_datagram_interface(ep);
    result           = (group->directions & FI_RECV) ? fab_group_listen(group) : 0;
    if (result == 0) {
        return 0;
    }

    fab_warn(FI_LOG_EP_CTRL, "cannot receive from the group %s: %s",
             ucs_sockaddr_str(&group->address.any, text, sizeof(text)),
             (result == -ENODEV) ? "no route leads to it; add one, or give a source address"
                                 : ucs_sys_strerror(-result));

    /* A local listener may hold the port alone, and programs that only send join with no flags. */
    if ((result == -EADDRINUSE) && !(flags & FI_RECV) && (group->directions & FI_SEND) &&
        !fab_group_reaches_own_socket(group)) {
        group->directions = FI_SEND;
        return 0;
    }
    return result;
}

static int fab_group_close(struct fid *fid)
{
    fab_group_t *group = ucs_container_of(fid, fab_group_t, fid.fid);
    fab_ep_t    *base  = &group->ep->super;

    fab_poller_enter(&base->domain->poller);
    if (group->directions & FI_RECV) {
        fab_group_change(group, MCAST_LEAVE_GROUP);
    }
    fab_datagram_remove_socket(&group->socket);
    ucs_list_del(&group->list);
    fab_eq_forget(base->eq, fid);
    fab_poller_leave(&base->domain->poller);

    fab_users_add(&base->users, -1);
    free(group);
    return 0;
}

static struct fi_ops fab_group_fid_ops =
    FAB_FID_OPS(fab_group_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);

static int fab_group_parse(fab_group_t *group, const void *address, uint64_t flags)
{
    const fab_ep_t *base = &group->ep->super;
    ucp_name_t      name;

    if (flags & ~(FI_SEND | FI_RECV)) {
        return -FI_EBADFLAGS;
    }
    if (flags & ~base->caps) {
        return -FI_EOPNOTSUPP;
    }
    if (base->eq == NULL) {
        fab_warn(FI_LOG_EP_CTRL, "bind an event queue to the endpoint before joining a group");
        return -FI_ENOEQ;
    }

    if ((fab_address_read(base->info->addr_format, address, 0, &name) != 0) ||
        !fab_sockaddr_of(&name, group->ep->address.any.sa_family, &group->address) ||
        !fab_sockaddr_is_group(&group->address) || (fab_sockaddr_port(&group->address) == 0)) {
        fab_warn(FI_LOG_EP_CTRL, "a group needs a multicast address of the endpoint's family, "
                                 "with a port");
        return -FI_EINVAL;
    }

    group->directions = flags ?: (base->caps & (FI_SEND | FI_RECV));
    return 0;
}

/* The kernel answers at once, so the event follows at once too, and a failure is returned. */
static int fab_group_add(fab_group_t *group, const void *address, uint64_t flags)
{
    fab_datagram_t *ep = group->ep;
    int             result;

    result = fab_group_parse(group, address, flags) ?: fab_datagram_bind(ep);
    result = result ?: fab_group_start(group, flags);
    if (result != 0) {
        return result;
    }

    group->fid.fi_addr = FAB_GROUP_BIT | ep->num_joins++;
    ucs_list_add_tail(&ep->groups, &group->list);
    fab_users_add(&ep->super.users, 1);
    fab_poller_kick(&ep->super.domain->poller);
    fab_eq_post(ep->super.eq, FI_JOIN_COMPLETE,
                &(struct fi_eq_entry){.fid = &group->fid.fid, .context = group->fid.fid.context});
    return 0;
}

int fab_datagram_join(struct fid_ep *fid, const void *address, uint64_t flags,
                      struct fid_mc **group_p, void *context)
{
    fab_group_t  *group  = calloc(1, sizeof(*group));
    fab_poller_t *poller = &fab_ep_of(fid)->domain->poller;
    int           result;

    if (group == NULL) {
        return -FI_ENOMEM;
    }

    group->fid.fid   = (struct fid){FI_CLASS_MC, context, &fab_group_fid_ops};
    group->ep        = fab_datagram_of(fid);
    group->socket.fd = -1;

    fab_poller_enter(poller);
    result = fab_group_add(group, address, flags);
    if (result == 0) {
        *group_p = &group->fid;
    }
    fab_poller_leave(poller);

    if (result != 0) {
        free(group);
    }
    return result;
}
