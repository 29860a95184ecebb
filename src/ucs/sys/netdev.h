/* The network interfaces of the calling thread's namespace. Thread-safe. */
#ifndef UCS_SYS_NETDEV_H
#define UCS_SYS_NETDEV_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <net/if.h>
#include <sys/socket.h>

BEGIN_C_DECLS

typedef struct {
    struct sockaddr_storage addr; /* with port 0 */
    unsigned                prefix_len;
} ucs_netdev_addr_t;

typedef struct {
    char     name[IFNAMSIZ];
    int      is_loopback;
    int      is_bridge;
    int      is_tunnel;
    int      is_spare;        /* it has only a link-local IPv6 address, and the host has better */
    int      speed;           /* for ucs_netdev_speed() */
    unsigned num_addrs;       /* at least 1 */
    ucs_netdev_addr_t *addrs; /* IPv4 first, and link-local ones last */
} ucs_netdev_t;

/* Lists the interfaces that are up, have a carrier and have an address. Every interface has a
 * link-local IPv6 address, so that is listed only for an interface with no other. */
ucs_status_t ucs_netdev_list(ucs_netdev_t **devs_p, unsigned *num_devs_p);

void ucs_netdev_list_free(ucs_netdev_t *devs, unsigned num_devs);

/* In Mb/s, or 0 if the driver does not say. Some drivers ask their firmware, so this is read on
 * first need. */
unsigned ucs_netdev_speed(ucs_netdev_t *dev);

/* Whether an address of the interface is of a kind that often does not lead here from other hosts,
 * or not directly: a container bridge's, a tunnel's, a link-local one, or one on loopback. */
int ucs_netdev_is_doubtful(const ucs_netdev_t *dev, const ucs_netdev_addr_t *addr);

/* Between these two, the calling thread's lists are one and the same, which is read on first need
 * and lasts until the second call. To read it takes a time that grows with the number of
 * interfaces, so whoever opens every one of them should not do that for each. */
void ucs_netdev_freeze(void);
void ucs_netdev_thaw(void);

/* Names the interface that holds a local address, which may be IPv4 mapped into
 * IPv6. UCS_ERR_NO_DEVICE: none does. */
ucs_status_t ucs_netdev_name_of(const struct sockaddr *addr, char *name, size_t max_size);

END_C_DECLS

#endif
