/* Lists, opens and ranks ports, and chooses GIDs by kind, as their indices differ between hosts. */
#include "verbs_port.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/file.h>
#include <ucs/sys/math.h>

#include <endian.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    UCT_VERBS_MAX_PORTS        = 64,
    UCT_VERBS_MAX_GIDS         = 256, /* an address vector holds the index in a byte */
    UCT_VERBS_PKEY_FULL_MEMBER = 0x8000,
    UCT_VERBS_HOP_LIMIT        = 255
};

/* The number at the start of a file, or `otherwise`. */
static double uct_verbs_read_number(const char *path, double otherwise)
{
    char text[32], *end;
    long number = strtol(ucs_file_read_line(path, text, sizeof(text)), &end, 0);

    return (end != text) ? (double)number : otherwise;
}

/* Reads a file of a port, where `folder` is ".../ports/N". */
static double uct_verbs_read_port(const char *folder, const char *file)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, file);
    return uct_verbs_read_number(path, 0);
}

/* Sysfs answers these questions without the cost of opening every adapter. */
static void uct_verbs_find_ports(const char *adapter, glob_t *folders)
{
    char pattern[PATH_MAX];

    snprintf(pattern, sizeof(pattern), "/sys/class/infiniband/%s/ports/*", adapter);
    if (glob(pattern, 0, NULL, folders) != 0) {
        folders->gl_pathc = 0;
    }
}

static int uct_verbs_is_active(const char *folder)
{
    return (int)uct_verbs_read_port(folder, "state") == IBV_PORT_ACTIVE;
}

static void uct_verbs_list_adapter(const uct_component_t *component, struct ibv_device *adapter,
                                   int only_active, uct_tl_resource_desc_t *ports,
                                   unsigned *count_p)
{
    char   name[UCT_DEVICE_NAME_MAX];
    glob_t folders;

    if (adapter->transport_type != IBV_TRANSPORT_IB) {
        ucs_diag("doing without %s, which is neither InfiniBand nor RoCE", adapter->name);
        return;
    }

    uct_verbs_find_ports(adapter->name, &folders);
    for (size_t i = 0; (i < folders.gl_pathc) && (*count_p < UCT_VERBS_MAX_PORTS); ++i) {
        if ((!only_active || uct_verbs_is_active(folders.gl_pathv[i])) &&
            (snprintf(name, sizeof(name), "%s:%s", adapter->name,
                      strrchr(folders.gl_pathv[i], '/') + 1) < (int)sizeof(name))) {
            uct_component_describe(component, name, &ports[(*count_p)++]);
        }
    }
    globfree(&folders);
}

ucs_status_t uct_verbs_query_ports(const uct_component_t   *component,
                                   uct_tl_resource_desc_t **ports_p, unsigned *count_p)
{
    struct ibv_device **adapters;

    *count_p = 0;
    *ports_p = calloc(UCT_VERBS_MAX_PORTS, sizeof(**ports_p));
    if (*ports_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    adapters = ibv_get_device_list(NULL);
    if (adapters == NULL) {
        return UCS_OK;
    }

    /* A spare port is often down. If all are, the attempt to open one tells the user. */
    for (int only_active = 1; (only_active >= 0) && (*count_p == 0); --only_active) {
        for (struct ibv_device **adapter = adapters; *adapter != NULL; ++adapter) {
            uct_verbs_list_adapter(component, *adapter, only_active, *ports_p, count_p);
        }
    }
    ibv_free_device_list(adapters);
    return UCS_OK;
}

static double uct_verbs_port_read(const uct_verbs_port_t *port, const char *file, double otherwise)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/ports/%u/%s", port->device->context->device->ibdev_path,
             port->number, file);
    return uct_verbs_read_number(path, otherwise);
}

double uct_verbs_port_bandwidth(const uct_verbs_port_t *port)
{
    return ucs_max(uct_verbs_port_read(port, "rate", 0), 1.0) * 1e9 / 8;
}

static int uct_verbs_port_is_slow(const uct_verbs_port_t *port)
{
    double rate    = uct_verbs_port_read(port, "rate", 0);
    int    is_slow = 0;
    glob_t folders;

    uct_verbs_find_ports("*", &folders);
    for (size_t i = 0; i < folders.gl_pathc; ++i) {
        is_slow |= uct_verbs_is_active(folders.gl_pathv[i]) &&
                   (uct_verbs_read_port(folders.gl_pathv[i], "rate") > 1.5 * rate);
    }
    globfree(&folders);
    return is_slow;
}

static int uct_verbs_port_is_far(const uct_verbs_port_t *port)
{
    int      nearest = (int)uct_verbs_port_read(port, "../../device/numa_node", -1);
    unsigned cpu, node;

    return (nearest >= 0) && (getcpu(&cpu, &node) == 0) && (node != (unsigned)nearest);
}

unsigned uct_verbs_port_handicap(const uct_verbs_port_t *port)
{
    return 2 * uct_verbs_port_is_slow(port) + uct_verbs_port_is_far(port);
}

static uct_verbs_gid_kind_t uct_verbs_gid_kind(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type == IBV_GID_TYPE_IB) {
        return UCT_VERBS_GID_INFINIBAND;
    }
    if (entry->gid_type == IBV_GID_TYPE_ROCE_V1) {
        return UCT_VERBS_GID_ROCE_V1;
    }
    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)entry->gid.raw) ? UCT_VERBS_GID_IPV4
                                                                         : UCT_VERBS_GID_IPV6;
}

static int uct_verbs_gid_is(const union ibv_gid *gid, const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET) {
        return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid->raw) &&
               (memcmp(gid->raw + 12, &((const struct sockaddr_in *)address)->sin_addr, 4) == 0);
    }
    return memcmp(gid->raw, &((const struct sockaddr_in6 *)address)->sin6_addr, 16) == 0;
}

/* Higher is better, and never 0. A link-local GID does not cross a router. */
static unsigned uct_verbs_gid_merit(const union ibv_gid *gid, const struct sockaddr_storage *local)
{
    if ((local != NULL) && uct_verbs_gid_is(gid, local)) {
        return 3;
    }
    return IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)gid->raw) ? 1 : 2;
}

void uct_verbs_port_describe(const uct_verbs_port_t *port, const struct sockaddr_storage *local,
                             uct_verbs_end_t *end)
{
    unsigned best[UCT_VERBS_GID_KINDS] = {0};

    *end = (uct_verbs_end_t){.lid       = port->attr.lid,
                             .needs_grh = (port->attr.flags & IBV_QPF_GRH_REQUIRED) ||
                                          (port->config.gid_index != UCS_ULUNITS_AUTO)};
    for (const struct ibv_gid_entry *entry = port->gids; entry < port->gids + port->num_gids;
         ++entry) {
        uct_verbs_gid_kind_t kind  = uct_verbs_gid_kind(entry);
        unsigned             merit = uct_verbs_gid_merit(&entry->gid, local);

        if (merit > best[kind]) {
            best[kind]         = merit;
            end->gids[kind]    = entry->gid;
            end->indices[kind] = entry->gid_index;
            end->kinds |= UCS_BIT(kind);
        }
    }
}

static unsigned long uct_verbs_or_zero(unsigned long setting)
{
    return (setting == UCS_ULUNITS_AUTO) ? 0 : setting;
}

int uct_verbs_port_route(const uct_verbs_port_t *port, const uct_verbs_end_t *local,
                         const uct_verbs_end_t *remote, int family, struct ibv_ah_attr *route)
{
    unsigned             common = local->kinds & remote->kinds;
    uct_verbs_gid_kind_t kind;

    if (common == 0) {
        return 0;
    }

    kind   = ((family == AF_INET6) && (common & UCS_BIT(UCT_VERBS_GID_IPV6))) ? UCT_VERBS_GID_IPV6
                                                                              : __builtin_ctz(common);
    *route = (struct ibv_ah_attr){
        .grh  = {.dgid          = remote->gids[kind],
                 .sgid_index    = local->indices[kind],
                 .hop_limit     = UCT_VERBS_HOP_LIMIT,
                 .traffic_class = uct_verbs_or_zero(port->config.traffic_class)},
        .dlid = remote->lid,
        .sl   = uct_verbs_or_zero(port->config.service_level),
        .is_global =
            (kind != UCT_VERBS_GID_INFINIBAND) || local->needs_grh || remote->needs_grh ||
            (local->gids[kind].global.subnet_prefix != remote->gids[kind].global.subnet_prefix),
        .port_num = port->number};
    return 1;
}

static void uct_verbs_port_read_gids(uct_verbs_port_t *port)
{
    unsigned long wanted = port->config.gid_index;

    port->num_gids = 0;
    for (int i = 0; i < ucs_min(port->attr.gid_tbl_len, (int)UCT_VERBS_MAX_GIDS); ++i) {
        struct ibv_gid_entry *entry = &port->gids[port->num_gids];

        if (((wanted == UCS_ULUNITS_AUTO) || (wanted == (unsigned)i)) &&
            (ibv_query_gid_ex(port->device->context, port->number, i, entry, 0) == 0) &&
            (entry->gid.global.interface_id != 0)) {
            ++port->num_gids;
        }
    }
}

/* Two limited members of a partition cannot talk, so a full membership is better. 0: of no use. */
static unsigned uct_verbs_pkey_merit(const uct_verbs_port_t *port, uint16_t pkey)
{
    unsigned long wanted    = port->config.pkey;
    unsigned      partition = pkey & ~UCT_VERBS_PKEY_FULL_MEMBER;

    if ((partition == 0) ||
        ((wanted != UCS_ULUNITS_AUTO) && (partition != (wanted & ~UCT_VERBS_PKEY_FULL_MEMBER)))) {
        return 0;
    }
    return (pkey & UCT_VERBS_PKEY_FULL_MEMBER) ? 2 : 1;
}

/* Returns 0 if the port is in no partition that will do. */
static int uct_verbs_port_choose_pkey(uct_verbs_port_t *port)
{
    unsigned best = 0, merit;
    __be16   pkey;

    for (int i = 0; (i < port->attr.pkey_tbl_len) && (best < 2); ++i) {
        if ((ibv_query_pkey(port->device->context, port->number, i, &pkey) == 0) &&
            ((merit = uct_verbs_pkey_merit(port, be16toh(pkey))) > best)) {
            best             = merit;
            port->pkey_index = i;
        }
    }
    return (best > 0) || (port->config.pkey == UCS_ULUNITS_AUTO);
}

void uct_verbs_port_refresh(uct_verbs_port_t *port)
{
    unsigned             changes = ucs_load_relaxed(&port->device->changes);
    struct ibv_port_attr attr;

    if ((changes != port->changes) &&
        (ibv_query_port(port->device->context, port->number, &attr) == 0)) {
        port->changes  = changes;
        port->attr.lid = attr.lid;
        uct_verbs_port_read_gids(port);

        /* Outside the partition that was asked for, it reaches no one. */
        port->num_gids = uct_verbs_port_choose_pkey(port) ? port->num_gids : 0;
    }
}

/* IP over InfiniBand has its interface under the adapter, which numbers the ports from 0. */
static void uct_verbs_port_find_ipoib(uct_verbs_port_t *port)
{
    char   pattern[PATH_MAX];
    glob_t folders;

    snprintf(pattern, sizeof(pattern), "%s/device/net/*",
             port->device->context->device->ibdev_path);
    if (glob(pattern, 0, NULL, &folders) == 0) {
        for (size_t i = 0; (i < folders.gl_pathc) && (port->netdev[0] == '\0'); ++i) {
            if ((int)uct_verbs_read_port(folders.gl_pathv[i], "dev_port") == port->number - 1) {
                ucs_strncpy_safe(port->netdev, strrchr(folders.gl_pathv[i], '/') + 1,
                                 sizeof(port->netdev));
            }
        }
    }
    globfree(&folders);
}

/* With VLANs a port has several. This takes that of its best GID. */
static void uct_verbs_port_find_netdev(uct_verbs_port_t *port)
{
    uct_verbs_end_t end;

    uct_verbs_port_describe(port, NULL, &end);
    for (unsigned i = 0; i < port->num_gids; ++i) {
        if ((port->gids[i].gid_index == end.indices[__builtin_ctz(end.kinds)]) &&
            (if_indextoname(port->gids[i].ndev_ifindex, port->netdev) == NULL)) {
            port->netdev[0] = '\0';
            uct_verbs_port_find_ipoib(port);
        }
    }
}

/* Returns why the port cannot be used, or NULL. */
static const char *uct_verbs_port_examine(uct_verbs_port_t *port)
{
    int error;

    port->changes = ucs_load_relaxed(&port->device->changes);
    error         = ibv_query_port(port->device->context, port->number, &port->attr);
    if (error != 0) {
        return ucs_sys_strerror(error);
    }
    if (port->attr.state != IBV_PORT_ACTIVE) {
        return "the port is down; check its cable and its network interface or subnet manager, or "
               "leave it out with UCX_TLS=^ib";
    }
    if (port->device->attr.max_srq == 0) {
        return "the adapter has no shared receive queues; leave it out with UCX_TLS=^ib";
    }

    port->gids = calloc(UCT_VERBS_MAX_GIDS, sizeof(*port->gids));
    if (port->gids == NULL) {
        return "out of memory";
    }

    uct_verbs_port_read_gids(port);
    if (port->num_gids == 0) {
        return (port->config.gid_index == UCS_ULUNITS_AUTO)
                   ? "the port has no GID; give its network interface an address"
                   : "the port has no GID at UCX_IB_GID_INDEX; unset that, or choose an index that "
                     "'ibv_devinfo -v' lists";
    }

    if (!uct_verbs_port_choose_pkey(port)) {
        return "the port is not in the partition UCX_IB_PKEY; unset that, or ask the subnet "
               "manager's administrator";
    }

    uct_verbs_port_find_netdev(port);
    return NULL;
}

ucs_status_t uct_verbs_port_open(uct_verbs_port_t *port, const char *name,
                                 const uct_verbs_port_config_t *config)
{
    const char     *colon = strrchr(name, ':');
    const char     *obstacle;
    ucs_log_level_t level;

    *port    = (uct_verbs_port_t){.number = (colon != NULL) ? strtoul(colon + 1, NULL, 10) : 0,
                                  .config = *config,
                                  .device = uct_verbs_device_get(name)};
    obstacle = (port->device != NULL) ? uct_verbs_port_examine(port) : uct_verbs_strerror(errno);
    if (obstacle == NULL) {
        return UCS_OK;
    }

    level = uct_verbs_log_level(UCT_VERBS_TROUBLE_PORT);
    ucs_log(level, "doing without RDMA on %s: %s", name, obstacle);
    uct_verbs_port_close(port);
    return UCS_ERR_NO_DEVICE;
}

void uct_verbs_port_close(uct_verbs_port_t *port)
{
    free(port->gids);
    if (port->device != NULL) {
        uct_verbs_device_put(port->device);
    }
}
