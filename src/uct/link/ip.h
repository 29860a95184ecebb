/* What the transports that are reached by IP address share: the list of devices, the ports that an
 * interface binds, its packed address, and the ranked paths to a peer's. */
#ifndef UCT_IP_H
#define UCT_IP_H

#include "link_iface.h"

#include <ucs/sys/inet.h>
#include <ucs/sys/netdev.h>
#include <ucs/sys/route.h>

BEGIN_C_DECLS

/* A transport's paths take the UCT_IP_RANKS ranks that start at its own. */
enum { UCT_IP_RANKS = 8, UCT_IP_RANK_TCP = 16, UCT_IP_RANK_UDP = UCT_IP_RANK_TCP + UCT_IP_RANKS };

/* A network device, and the addresses, with their ports, at which an interface is reached there. */
typedef struct {
    char              device[IFNAMSIZ];
    unsigned          speed;    /* in Mb/s, or 0 */
    unsigned          doubtful; /* a bit for each address of which ucs_netdev_is_doubtful() holds */
    unsigned          count;
    ucs_netdev_addr_t locals[UCT_IFACE_PATHS_MAX];
} uct_ip_ports_t;

/* Opens a socket of the interface's at `address`, and completes the port there. Returns 0 or an
 * errno value. */
typedef int (*uct_ip_open_t)(uct_link_iface_t *iface, struct sockaddr_storage *address);

/* The table of the one setting PORT_RANGE, for a ucs_range_spec_t. A transport that nests it under
 * "TCP_" keeps to UCX_TCP_PORT_RANGE unless it is given a range of its own. */
extern ucs_config_field_t uct_ip_range_table[];

#define UCT_IP_MAX_TIME 600000.0 /* seconds: the longest timeout that can be set */

/* A time in seconds, as UCX's keepalive settings take it: "auto" is stored as 0, and "inf" as
 * INFINITY. Scripts write a very long time for "never", so one over 10000m is cut to that. */
#define UCT_CONFIG_TYPE_KEEPALIVE_TIME                                                        \
    {                                                                                         \
        uct_ip_time_read, uct_ip_time_write, ucs_config_clone_double, ucs_config_release_nop, \
            ucs_config_help_generic, ucs_config_doc_nop, "a time (m is minutes), inf or auto" \
    }

int uct_ip_time_read(const char *buf, void *dest, const void *arg);
int uct_ip_time_write(char *buf, size_t max, const void *src, const void *arg);

/* By UCX_TCP_AF_PRIO: 2 for the best family, 1 for the other, and 0 for one that is not to be used.
 */
unsigned uct_ip_family_merit(sa_family_t family);

/* Whether the component's devices are the network interfaces. */
int uct_ip_is_transport(const uct_component_t *component);

/* A query_devices that lists the network interfaces, but for the spare ones. */
ucs_status_t uct_ip_query_devices(const uct_component_t   *component,
                                  uct_tl_resource_desc_t **devices_p, unsigned *count_p);

/* Describes a device, with its addresses in the order of UCX_TCP_AF_PRIO. It opens nothing, so the
 * ports are 0. */
void uct_ip_init_ports(uct_ip_ports_t *ports, ucs_netdev_t *device);

/* Keeps the addresses that lead to a socket which listens at `bound`, and gives them its port. */
void uct_ip_share_port(uct_ip_ports_t *ports, const struct sockaddr_storage *bound);

/* Has `open` take a port in `range`, the value of the setting `variable`, at each address of the
 * network interface `netdev`. After a failure too, ports->count are open. */
ucs_status_t uct_ip_open_ports(uct_ip_ports_t *ports, uct_link_iface_t *iface, const char *netdev,
                               const ucs_range_spec_t *range, const char *variable,
                               uct_ip_open_t open);

/* These two are most of an interface's pack_address and list_paths. */
size_t   uct_ip_pack_address(const uct_ip_ports_t *ports, uint8_t *address);
unsigned uct_ip_list_paths(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                           const uct_peer_t *peer, const uint8_t *address, size_t length,
                           uct_path_t *paths);

/* Completes a path that has only its address, for a peer of whose device nothing is known. Returns
 * whether the device can have such a path. */
int uct_ip_make_path(const uct_ip_ports_t *ports, uct_link_iface_t *iface, unsigned rank,
                     uct_path_t *path);

/* Asks the kernel whether a routed path would leave by its own device, and makes it indirect if
 * not. That takes system calls, which is why listing paths does not do it. */
void uct_ip_check_route(ucs_routes_t *routes, uct_path_t *path);

/* The port from which `remote` is best reached, or -1 if none is of its family. */
int uct_ip_choose_port(const uct_ip_ports_t *ports, const struct sockaddr_storage *remote);

/* For stream sockets, which may be -1 with errno set. */

/* The rest of a uct_ip_open_t: takes over `fd`, and gives its connections to the handshake. */
int uct_ip_accept_on(uct_link_iface_t *iface, int fd, struct sockaddr_storage *address);

/* The rest of an interface's `connect`: makes `fd` the link's, binds it to the path's local
 * address, and starts to connect it. */
ucs_status_t uct_ip_connect(uct_link_t *link, int fd, const uct_path_t *path);

/* Turns off Nagle's delay, and has the kernel end an idle connection whose peer's host has been
 * silent for that many seconds. */
void uct_ip_configure_stream(int fd, double silence_timeout);

END_C_DECLS

#endif
