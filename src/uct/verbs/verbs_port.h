/* The ports of adapters: which there are, how good each is, and how two of them address each other.
 * Thread-safe. */
#ifndef UCT_VERBS_PORT_H
#define UCT_VERBS_PORT_H

#include "verbs_device.h"

#include <net/if.h>
#include <sys/socket.h>

BEGIN_C_DECLS

/* Two ends can talk only with GIDs of one kind. Best first; the values go on the wire. */
typedef enum {
    UCT_VERBS_GID_IPV4,    /* RoCE v2 */
    UCT_VERBS_GID_IPV6,    /* RoCE v2 */
    UCT_VERBS_GID_ROCE_V1, /* no port has both this and the next */
    UCT_VERBS_GID_INFINIBAND,
    UCT_VERBS_GID_KINDS
} uct_verbs_gid_kind_t;

enum { UCT_VERBS_MAX_HANDICAP = 3 };

/* As UCX's settings have them: each may be UCS_ULUNITS_AUTO. */
typedef struct {
    unsigned long gid_index;
    unsigned long service_level;
    unsigned long traffic_class;
    unsigned long pkey;
} uct_verbs_port_config_t;

typedef struct {
    uct_verbs_device_t     *device;
    uint8_t                 number;
    uct_verbs_port_config_t config;
    struct ibv_port_attr    attr;
    unsigned                changes; /* the device's, when the LID and the next three were read */
    uint16_t                pkey_index;
    unsigned                num_gids;
    struct ibv_gid_entry   *gids;
    char                    netdev[IFNAMSIZ]; /* the IP interface on the same port, or "" */
} uct_verbs_port_t;

/* One end of a connection, with a GID of each kind that it has. */
typedef struct {
    uint16_t      lid;
    int           needs_grh; /* a LID alone does not reach it */
    unsigned      kinds;     /* a bit for each */
    union ibv_gid gids[UCT_VERBS_GID_KINDS];
    uint8_t       indices[UCT_VERBS_GID_KINDS]; /* known of the local end only */
} uct_verbs_end_t;

/* A component's query_devices. Ports that are down are listed only if all are. */
ucs_status_t uct_verbs_query_ports(const uct_component_t   *component,
                                   uct_tl_resource_desc_t **ports_p, unsigned *count_p);

/* `name` is "adapter:port". UCS_ERR_NO_DEVICE, explained: it cannot be used. */
ucs_status_t uct_verbs_port_open(uct_verbs_port_t *port, const char *name,
                                 const uct_verbs_port_config_t *config);
void         uct_verbs_port_close(uct_verbs_port_t *port);

/* Reads the LID, GIDs and partition anew if they have changed. The caller keeps their readers out.
 */
void uct_verbs_port_refresh(uct_verbs_port_t *port);

/* In bytes a second. */
double uct_verbs_port_bandwidth(const uct_verbs_port_t *port);

/* 0 for a port that is as fast as the host's others, and on the calling thread's NUMA node. */
unsigned uct_verbs_port_handicap(const uct_verbs_port_t *port);

/* Of several GIDs of a kind, takes the one for the IP address `local`, which may be NULL. */
void uct_verbs_port_describe(const uct_verbs_port_t *port, const struct sockaddr_storage *local,
                             uct_verbs_end_t *end);

/* Both ends come to the same kind of GID, if they give the same `family`: that of IP addresses by
 * which they are known to reach each other. Returns 0 if they have no kind in common. */
int uct_verbs_port_route(const uct_verbs_port_t *port, const uct_verbs_end_t *local,
                         const uct_verbs_end_t *remote, int family, struct ibv_ah_attr *route);

END_C_DECLS

#endif
