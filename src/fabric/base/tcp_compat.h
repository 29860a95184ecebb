/* What Weft takes over from libfabric's tcp provider: its variables, and its view of the host as a
 * list of addresses. Thread-safe. */
#ifndef FAB_TCP_COMPAT_H
#define FAB_TCP_COMPAT_H

#include "address.h"

#include <net/if.h>

/* One address of an interface, with the names that tcp gives to its domain and its fabric. */
typedef struct {
    fab_sockaddr_t address;
    char           device[IFNAMSIZ];
    char           network[INET6_ADDRSTRLEN + sizeof("/128")];
    uint64_t       merit;
} fab_tcp_place_t;

/* Lists the host's addresses, best first. The caller frees them. */
int fab_tcp_list_places(fab_tcp_place_t **places_p, unsigned *count_p);

/* The interface that FI_TCP_IFACE names, or NULL. It warns once if the host has no such one. */
const char *fab_tcp_interface(void);

/* Makes the context of a domain or a passive endpoint, whose settings also follow FI_TCP_IFACE and
 * FI_TCP_PORT_LOW_RANGE to FI_TCP_PORT_HIGH_RANGE. */
int fab_context_init(ucp_context_t *context, const struct fi_info *info);

#endif
