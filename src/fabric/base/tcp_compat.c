/* Sites set tcp's variables to keep traffic on one network and inside a firewall's ports, so they
 * hold for Weft under either of its names. Weft's own variable for the same thing wins. */
#include "tcp_compat.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log.h>
#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>
#include <ucs/sys/netdev.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Names the subnet, as in 10.0.0.0/24. */
static void fab_tcp_name_network(fab_tcp_place_t *place, unsigned prefix_len)
{
    fab_sockaddr_t network = place->address;
    int            is_ipv6 = (network.any.sa_family == AF_INET6);
    uint8_t *bytes = is_ipv6 ? network.ipv6.sin6_addr.s6_addr : (uint8_t *)&network.ipv4.sin_addr;
    char     text[INET6_ADDRSTRLEN] = "";

    for (unsigned bit = prefix_len; bit < (is_ipv6 ? 128 : 32); ++bit) {
        bytes[bit / 8] &= ~(0x80 >> (bit % 8));
    }
    inet_ntop(network.any.sa_family, bytes, text, sizeof(text));
    snprintf(place->network, sizeof(place->network), "%s/%hhu", text, (uint8_t)prefix_len);
}

/* Most programs take the first entry. So an address comes earlier if UCX_NET_DEVICES allows it;
 * then if other hosts are likely to reach it; and then if it is faster. */
static uint64_t fab_tcp_merit(const ucs_config_allow_list_t *allowed, ucs_netdev_t *dev,
                              const ucs_netdev_addr_t *addr)
{
    uint64_t is_allowed = (allowed->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ||
                          ((allowed->mode == UCS_CONFIG_ALLOW_LIST_ALLOW) ==
                           (ucs_config_names_search(&allowed->array, dev->name) >= 0));
    uint64_t reach = 3 - ucs_netdev_is_doubtful(dev, addr);

    if (ucs_inet_is_loopback(&addr->addr)) {
        reach = 0;
    } else if (ucs_inet_is_link_local(&addr->addr)) {
        reach = 1;
    }
    return (is_allowed << 34) | (reach << 32) | ucs_netdev_speed(dev);
}

/* Adds an address to a list that is in order of merit, after its equals. */
static void fab_tcp_insert(fab_tcp_place_t *places, unsigned count, const ucs_netdev_t *dev,
                           const ucs_netdev_addr_t *addr, uint64_t merit)
{
    fab_tcp_place_t *place;

    for (place = places + count; (place > places) && (place[-1].merit < merit); --place) {
        place[0] = place[-1];
    }

    place->merit = merit;
    memcpy(&place->address, &addr->addr, sizeof(place->address));
    memcpy(place->device, dev->name, sizeof(place->device));
    fab_tcp_name_network(place, addr->prefix_len);
}

static ucs_status_t fab_tcp_rank_places(const ucs_config_allow_list_t *allowed,
                                        fab_tcp_place_t **places_p, unsigned *count_p)
{
    unsigned      num_devs, room = 1;
    ucs_netdev_t *devs;
    ucs_status_t  status = ucs_netdev_list(&devs, &num_devs);

    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; i < num_devs; ++i) {
        room += devs[i].num_addrs;
    }
    *count_p  = 0;
    *places_p = calloc(room, sizeof(**places_p));
    for (ucs_netdev_t *dev = devs; (dev < devs + num_devs) && (*places_p != NULL); ++dev) {
        for (const ucs_netdev_addr_t *addr = dev->addrs; addr < dev->addrs + dev->num_addrs;
             ++addr) {
            fab_tcp_insert(*places_p, (*count_p)++, dev, addr, fab_tcp_merit(allowed, dev, addr));
        }
    }
    ucs_netdev_list_free(devs, num_devs);
    return (*places_p != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

int fab_tcp_list_places(fab_tcp_place_t **places_p, unsigned *count_p)
{
    ucp_config_t config;
    ucs_status_t status = ucp_config_load(&config, NULL);

    if (status == UCS_OK) {
        status = fab_tcp_rank_places(&config.settings->net_devices, places_p, count_p);
        ucp_config_cleanup(&config);
    }
    return -fab_error(status);
}

const char *fab_tcp_interface(void)
{
    static int  has_warned;
    const char *name = getenv("FI_TCP_IFACE") ?: "";

    name = (strcmp(name, "loopback") == 0) ? "lo" : name;
    if (*name == '\0') {
        return NULL;
    }
    if (if_nametoindex(name) != 0) {
        return name;
    }

    if (!__atomic_exchange_n(&has_warned, 1, __ATOMIC_RELAXED)) {
        ucs_warn("FI_TCP_IFACE names '%s', which this host lacks, so any interface may be used; "
                 "`ip link` lists them",
                 name);
    }
    return NULL;
}

/* Rules out the other IP interfaces. RDMA devices stay, since a site sets the variable only for the
 * jobs that fall back on TCP. A program that gives a source address has made its own choice. */
static ucs_status_t fab_tcp_apply_interface(ucp_config_t *config, const struct fi_info *info)
{
    const char         *interface = fab_tcp_interface();
    ucs_string_buffer_t others    = UCS_STRING_BUFFER_INITIALIZER;
    fab_sockaddr_t      address;
    ucp_name_t          source;
    ucs_netdev_t       *devs;
    unsigned            count;
    ucs_status_t        status;

    if ((interface == NULL) ||
        (config->settings->net_devices.mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ||
        ((fab_source_of(info, &source) == 0) && fab_sockaddr_of(&source, AF_UNSPEC, &address) &&
         !ucp_sockaddr_is_wildcard(&address.any))) {
        return UCS_OK;
    }

    status = ucs_netdev_list(&devs, &count);
    if (status != UCS_OK) {
        return status;
    }

    for (unsigned i = 0; i < count; ++i) {
        if (strcmp(devs[i].name, interface) != 0) {
            ucs_string_buffer_appendf(&others, "%s%s",
                                      (ucs_string_buffer_length(&others) == 0) ? "^" : ",",
                                      devs[i].name);
        }
    }
    if (ucs_string_buffer_length(&others) > 0) {
        status = ucp_config_set(config, "NET_DEVICES", ucs_string_buffer_cstr(&others));
    }
    ucs_string_buffer_cleanup(&others);
    ucs_netdev_list_free(devs, count);
    return status;
}

/* As for tcp, a range that makes no sense is passed over, and one that is too wide is cut. */
static ucs_status_t fab_tcp_apply_ports(ucp_config_t *config)
{
    static int has_warned;
    long       low  = strtol(getenv("FI_TCP_PORT_LOW_RANGE") ?: "", NULL, 0);
    long       high = strtol(getenv("FI_TCP_PORT_HIGH_RANGE") ?: "", NULL, 0);
    char       range[48];

    for (unsigned i = 0; i < config->num_transports; ++i) {
        if (ucp_transport_port_range(&config->transports[i]).last != 0) {
            return UCS_OK;
        }
    }
    if ((low == 0) && (high == 0)) {
        return UCS_OK;
    }
    if ((low < 0) || (low > ucs_min(high, (long)UINT16_MAX))) {
        if (!__atomic_exchange_n(&has_warned, 1, __ATOMIC_RELAXED)) {
            ucs_warn("FI_TCP_PORT_LOW_RANGE (%ld) to FI_TCP_PORT_HIGH_RANGE (%ld) is no range of "
                     "ports, so any port may be used; set both, from 1 to 65535",
                     low, high);
        }
        return UCS_OK;
    }

    snprintf(range, sizeof(range), "%ld-%ld", low ?: 1, ucs_min(high, (long)UINT16_MAX));
    return ucp_config_set(config, "TCP_PORT_RANGE", range);
}

int fab_context_init(ucp_context_t *context, const struct fi_info *info)
{
    ucp_config_t config;
    ucs_status_t status = ucp_config_load(&config, NULL);

    if (status == UCS_OK) {
        status = fab_tcp_apply_interface(&config, info)
                     ?: fab_tcp_apply_ports(&config) ?: ucp_context_init(context, &config);
        ucp_config_cleanup(&config);
    }
    return -fab_error(status);
}
