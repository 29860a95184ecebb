/* Asks the kernel for one route, by rtnetlink(7), as `ip route get` does. That takes in the rules
 * that choose a table by the source address, which no reading of the main table would. */
#include <ucs/sys/route.h>

#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

typedef struct {
    struct nlmsghdr header;
    struct rtmsg    route;
    uint8_t         attributes[1024];
} ucs_route_message_t;

/* Returns the address's length in bits. */
static size_t ucs_route_append(ucs_route_message_t *request, unsigned type,
                               const struct sockaddr_storage *address)
{
    size_t         size;
    const uint8_t *ip = ucs_inet_ip(address, &size);
    uint8_t       *end =
        request->attributes + request->header.nlmsg_len - NLMSG_LENGTH(sizeof(request->route));
    struct rtattr head = {.rta_len = RTA_LENGTH(size), .rta_type = type};

    memcpy(end, &head, sizeof(head));
    memcpy(end + sizeof(head), ip, size);
    request->header.nlmsg_len += head.rta_len;
    return 8 * size;
}

static void ucs_route_read(const ucs_route_message_t *reply, ucs_route_t *route)
{
    int left = RTM_PAYLOAD(&reply->header);

    for (const struct rtattr *item = (const struct rtattr *)reply->attributes; RTA_OK(item, left);
         item                      = RTA_NEXT(item, left)) {
        if (item->rta_type == RTA_OIF) {
            memcpy(&route->device, RTA_DATA(item), sizeof(route->device));
        } else if (item->rta_type == RTA_PREFSRC) {
            size_t   size;
            uint8_t *ip;

            route->source.ss_family = reply->route.rtm_family;
            ip                      = ucs_const_cast(uint8_t *, ucs_inet_ip(&route->source, &size));
            memcpy(ip, RTA_DATA(item), size);
        }
    }
}

static void ucs_routes_ask(ucs_routes_t *routes, const struct sockaddr_storage *source,
                           const struct sockaddr_storage *destination, ucs_route_t *route)
{
    ucs_route_message_t message = {.header = {.nlmsg_len   = NLMSG_LENGTH(sizeof(message.route)),
                                              .nlmsg_type  = RTM_GETROUTE,
                                              .nlmsg_flags = NLM_F_REQUEST},
                                   .route  = {.rtm_family = destination->ss_family}};
    ssize_t             length  = -1;

    if (!routes->is_open) {
        routes->fd =
            ucs_fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
        routes->is_open = (routes->fd >= 0);
    }

    message.route.rtm_dst_len = ucs_route_append(&message, RTA_DST, destination);
    if (source != NULL) {
        message.route.rtm_src_len = ucs_route_append(&message, RTA_SRC, source);
    }

    /* The kernel gives one answer, before `send` returns. */
    if (routes->is_open && (send(routes->fd, &message, message.header.nlmsg_len, 0) > 0)) {
        length = recv(routes->fd, &message, sizeof(message), 0);
    }

    *route = (ucs_route_t){0};
    if (NLMSG_OK(&message.header, length) && (message.header.nlmsg_type == RTM_NEWROUTE)) {
        ucs_route_read(&message, route);
    }
}

static const ucs_route_t *ucs_routes_find_unbound(ucs_routes_t                  *routes,
                                                  const struct sockaddr_storage *destination)
{
    unsigned place;

    for (place = 0; place < ucs_min(routes->num_found, (unsigned)UCS_ROUTES_KEPT); ++place) {
        if (ucs_inet_is_same_ip(&routes->kept[place].destination, destination)) {
            return &routes->kept[place].route;
        }
    }

    place                           = routes->num_found++ % UCS_ROUTES_KEPT;
    routes->kept[place].destination = *destination;
    ucs_routes_ask(routes, NULL, destination, &routes->kept[place].route);
    return &routes->kept[place].route;
}

int ucs_routes_find(ucs_routes_t *routes, const struct sockaddr_storage *source,
                    const struct sockaddr_storage *destination, ucs_route_t *route)
{
    if (source == NULL) {
        *route = *ucs_routes_find_unbound(routes, destination);
    } else {
        ucs_routes_ask(routes, source, destination, route);
    }
    return route->device != 0;
}

/* if_nametoindex() makes the same ioctl, but on a socket that it opens each time. */
int ucs_routes_leaves_by(const ucs_routes_t *routes, const ucs_route_t *route, const char *device)
{
    struct ifreq request = {0};

    ucs_strncpy_safe(request.ifr_name, device, sizeof(request.ifr_name));
    return route->device == ((ioctl(routes->fd, SIOCGIFINDEX, &request) == 0)
                                 ? (unsigned)request.ifr_ifindex
                                 : if_nametoindex(device));
}

void ucs_routes_cleanup(ucs_routes_t *routes)
{
    if (routes->is_open) {
        ucs_fd_close(&routes->fd);
    }
}
