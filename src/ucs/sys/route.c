/* Asks the kernel for one route, by rtnetlink(7), as `ip route get` does. That takes in the rules
 * that choose a table by the source address, which no reading of the main table would. */
#include <ucs/sys/route.h>

#include <ucs/sys/inet.h>

#include <linux/rtnetlink.h>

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

int ucs_route_find(const struct sockaddr_storage *source,
                   const struct sockaddr_storage *destination, ucs_route_t *route)
{
    ucs_route_message_t message = {.header = {.nlmsg_len   = NLMSG_LENGTH(sizeof(message.route)),
                                              .nlmsg_type  = RTM_GETROUTE,
                                              .nlmsg_flags = NLM_F_REQUEST},
                                   .route  = {.rtm_family = destination->ss_family}};
    int fd = ucs_fd_own(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    ssize_t length = -1;

    message.route.rtm_dst_len = ucs_route_append(&message, RTA_DST, destination);
    if (source != NULL) {
        message.route.rtm_src_len = ucs_route_append(&message, RTA_SRC, source);
    }

    /* The kernel answers before `send` returns. */
    if ((fd >= 0) && (send(fd, &message, message.header.nlmsg_len, 0) > 0)) {
        length = recv(fd, &message, sizeof(message), 0);
    }
    ucs_fd_close(&fd);

    *route = (ucs_route_t){0};
    if (NLMSG_OK(&message.header, length) && (message.header.nlmsg_type == RTM_NEWROUTE)) {
        ucs_route_read(&message, route);
    }
    return route->device != 0;
}
