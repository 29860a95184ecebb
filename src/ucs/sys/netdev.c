/* Network interfaces, from getifaddrs(3) and ethtool. Not from sysfs, which shows
 * the namespace of whoever mounted it. */
#include <ucs/sys/netdev.h>

#include <ucs/debug/log.h>
#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

typedef struct {
    const uint8_t *bytes;
    size_t         size; /* 0 unless IPv4 or IPv6 */
} ucs_netdev_ip_t;

static __thread struct {
    int           is_on;
    ucs_netdev_t *devs;
    unsigned      count;
} ucs_netdev_frozen;

static ucs_netdev_ip_t ucs_netdev_ip(const struct sockaddr *addr)
{
    ucs_netdev_ip_t ip = {NULL, 0};

    if ((addr != NULL) && ((addr->sa_family == AF_INET) || (addr->sa_family == AF_INET6))) {
        ip.bytes = ucs_inet_ip(addr, &ip.size);
    }
    return ip;
}

static ucs_status_t ucs_netdev_read(struct ifaddrs **list_p)
{
    int err;

    if (getifaddrs(list_p) == 0) {
        return UCS_OK;
    }

    err = errno;
    ucs_error("cannot list the network interfaces: %s", ucs_sys_strerror(err));
    return ucs_sys_error(err);
}

/* An IPv4 address may carry a label, as in "eth0:1". */
static void ucs_netdev_copy_name(const struct ifaddrs *entry, char *name, size_t max_size)
{
    snprintf(name, max_size, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
}

static int ucs_netdev_is_usable(const struct ifaddrs *entry, sa_family_t family, int is_link_local)
{
    /* IFF_RUNNING can lag a second behind the carrier, which is IFF_LOWER_UP. */
    return (entry->ifa_addr != NULL) && (entry->ifa_addr->sa_family == family) &&
           (entry->ifa_flags & IFF_UP) && (entry->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP)) &&
           (ucs_inet_is_link_local(entry->ifa_addr) == is_link_local);
}

/* Returns whether the driver has answered the command. */
static int ucs_netdev_ask_driver(const ucs_netdev_t *dev, void *command)
{
    struct ifreq request = {.ifr_data = command};
    int          fd      = ucs_socket_open(AF_INET, SOCK_DGRAM);
    int          is_answered;

    memcpy(request.ifr_name, dev->name, IFNAMSIZ);
    is_answered = (ioctl(fd, SIOCETHTOOL, &request) == 0);
    ucs_fd_close(&fd);
    return is_answered;
}

unsigned ucs_netdev_speed(ucs_netdev_t *dev)
{
    struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};

    if (dev->speed < 0) {
        /* An unknown speed is -1, on which the header's ethtool_cmd_speed() overflows. */
        dev->speed = (!dev->is_loopback && ucs_netdev_ask_driver(dev, &settings))
                         ? ucs_max((int)(((uint32_t)settings.speed_hi << 16) | settings.speed), 0)
                         : 0;
    }
    return dev->speed;
}

int ucs_netdev_is_doubtful(const ucs_netdev_t *dev, const ucs_netdev_addr_t *addr)
{
    return dev->is_bridge || dev->is_tunnel || dev->is_loopback ||
           ucs_inet_is_link_local(&addr->addr);
}

/* Marks the bridges, and the spare interfaces. A host may have hundreds of the latter, one for each
 * of its containers, so their drivers are not asked. */
static void ucs_netdev_classify(ucs_netdev_t *devs, unsigned count)
{
    int has_better = 0;

    for (ucs_netdev_t *dev = devs; dev < devs + count; ++dev) {
        struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

        /* The interfaces that have only a link-local IPv6 address come last. */
        dev->is_spare  = has_better && ucs_inet_needs_scope(&dev->addrs[0].addr);
        dev->is_bridge = !dev->is_spare && ucs_netdev_ask_driver(dev, &info) &&
                         (strcmp(info.driver, "bridge") == 0);
        for (unsigned i = 0; i < dev->num_addrs; ++i) {
            has_better |= !ucs_netdev_is_doubtful(dev, &dev->addrs[i]);
        }
    }
}

/* Finds or appends the entry's interface. NULL without memory. */
static ucs_netdev_t *ucs_netdev_get(ucs_netdev_t **devs_p, unsigned *count_p,
                                    const struct ifaddrs *entry)
{
    ucs_netdev_t  dev  = {.is_loopback = !!(entry->ifa_flags & IFF_LOOPBACK),
                          .is_tunnel   = !!(entry->ifa_flags & IFF_POINTOPOINT),
                          .speed       = -1};
    ucs_netdev_t *devs = *devs_p;

    ucs_netdev_copy_name(entry, dev.name, sizeof(dev.name));
    for (unsigned i = 0; i < *count_p; ++i) {
        if (strcmp(devs[i].name, dev.name) == 0) {
            return &devs[i];
        }
    }

    devs = reallocarray(devs, *count_p + 1, sizeof(*devs));
    if (devs == NULL) {
        return NULL;
    }

    devs[*count_p] = dev;
    *devs_p        = devs;
    return &devs[(*count_p)++];
}

static ucs_status_t ucs_netdev_add_addr(ucs_netdev_t *dev, const struct ifaddrs *entry)
{
    ucs_netdev_ip_t    mask = ucs_netdev_ip(entry->ifa_netmask);
    ucs_netdev_addr_t  addr = {0};
    ucs_netdev_addr_t *addrs;

    if ((dev->num_addrs > 0) && ucs_inet_needs_scope(entry->ifa_addr)) {
        return UCS_OK;
    }

    memcpy(&addr.addr, entry->ifa_addr, ucs_inet_length(entry->ifa_addr));
    for (size_t i = 0; i < mask.size; ++i) {
        addr.prefix_len += __builtin_popcount(mask.bytes[i]);
    }

    addrs = reallocarray(dev->addrs, dev->num_addrs + 1, sizeof(*addrs));
    if (addrs == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    addrs[dev->num_addrs++] = addr;
    dev->addrs              = addrs;
    return UCS_OK;
}

static ucs_status_t ucs_netdev_collect(const struct ifaddrs *entry, sa_family_t family,
                                       int is_link_local, ucs_netdev_t **devs_p, unsigned *count_p)
{
    for (; entry != NULL; entry = entry->ifa_next) {
        if (ucs_netdev_is_usable(entry, family, is_link_local)) {
            ucs_netdev_t *dev = ucs_netdev_get(devs_p, count_p, entry);

            if ((dev == NULL) || (ucs_netdev_add_addr(dev, entry) != UCS_OK)) {
                return UCS_ERR_NO_MEMORY;
            }
        }
    }
    return UCS_OK;
}

static ucs_status_t ucs_netdev_list_afresh(ucs_netdev_t **devs_p, unsigned *num_devs_p)
{
    ucs_netdev_t   *devs  = NULL;
    unsigned        count = 0;
    struct ifaddrs *list;
    ucs_status_t    status;

    status = ucs_netdev_read(&list);
    if (status != UCS_OK) {
        return status;
    }

    for (int is_link_local = 0; is_link_local <= 1; ++is_link_local) {
        status = status ?: ucs_netdev_collect(list, AF_INET, is_link_local, &devs, &count);
        status = status ?: ucs_netdev_collect(list, AF_INET6, is_link_local, &devs, &count);
    }
    freeifaddrs(list);

    if (status != UCS_OK) {
        ucs_netdev_list_free(devs, count);
        return status;
    }

    ucs_netdev_classify(devs, count);
    *devs_p     = devs;
    *num_devs_p = count;
    return UCS_OK;
}

ucs_status_t ucs_netdev_list(ucs_netdev_t **devs_p, unsigned *num_devs_p)
{
    ucs_status_t status = UCS_OK;

    if (!ucs_netdev_frozen.is_on) {
        return ucs_netdev_list_afresh(devs_p, num_devs_p);
    }

    if (ucs_netdev_frozen.devs == NULL) {
        status = ucs_netdev_list_afresh(&ucs_netdev_frozen.devs, &ucs_netdev_frozen.count);
    }
    *devs_p     = ucs_netdev_frozen.devs;
    *num_devs_p = ucs_netdev_frozen.count;
    return status;
}

void ucs_netdev_list_free(ucs_netdev_t *devs, unsigned num_devs)
{
    if (devs == ucs_netdev_frozen.devs) {
        return;
    }

    for (unsigned i = 0; i < num_devs; ++i) {
        free(devs[i].addrs);
    }
    free(devs);
}

void ucs_netdev_freeze(void)
{
    ucs_netdev_frozen.is_on = 1;
}

void ucs_netdev_thaw(void)
{
    ucs_netdev_t *devs  = ucs_netdev_frozen.devs;
    unsigned      count = ucs_netdev_frozen.count;

    memset(&ucs_netdev_frozen, 0, sizeof(ucs_netdev_frozen));
    ucs_netdev_list_free(devs, count);
}

static int ucs_netdev_holds(const struct ifaddrs *entry, ucs_netdev_ip_t ip)
{
    ucs_netdev_ip_t own = ucs_netdev_ip(entry->ifa_addr);

    if ((own.size == 0) || (own.size != ip.size)) {
        return 0;
    }

    /* All of 127.0.0.0/8 is local, though only one address of it is listed. */
    if ((ip.size == sizeof(struct in_addr)) && (own.bytes[0] == IN_LOOPBACKNET)) {
        return ip.bytes[0] == IN_LOOPBACKNET;
    }
    return memcmp(own.bytes, ip.bytes, ip.size) == 0;
}

ucs_status_t ucs_netdev_name_of(const struct sockaddr *addr, char *name, size_t max_size)
{
    ucs_netdev_ip_t ip = ucs_netdev_ip(addr);
    struct ifaddrs *list, *entry;
    ucs_status_t    status;

    if ((ip.size == sizeof(struct in6_addr)) && IN6_IS_ADDR_V4MAPPED(ip.bytes)) {
        ip.bytes += ip.size - sizeof(struct in_addr);
        ip.size = sizeof(struct in_addr);
    }

    status = ucs_netdev_read(&list);
    if (status != UCS_OK) {
        return status;
    }

    status = UCS_ERR_NO_DEVICE;
    for (entry = list; (entry != NULL) && (status != UCS_OK); entry = entry->ifa_next) {
        if (ucs_netdev_holds(entry, ip)) {
            ucs_netdev_copy_name(entry, name, max_size);
            status = UCS_OK;
        }
    }
    freeifaddrs(list);
    return status;
}
