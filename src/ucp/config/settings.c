/* The table of the engine's settings. It needs nothing else of the engine, so that `weft info` can
 * be built with it. */
#include "settings.h"

#include <ucs/config/bounded_types.h>

/* Reads "8k", or any of "intra:8k" and "inter:64k" joined by commas. */
static int ucp_threshold_read(const char *text, void *dest, const void *arg)
{
    ucp_threshold_t given = {UCS_MEMUNITS_AUTO, UCS_MEMUNITS_AUTO};
    size_t          both  = UCS_MEMUNITS_AUTO;
    char            copy[128], *rest = copy, *item;

    if (strlen(text) >= sizeof(copy)) {
        return 0;
    }

    ucs_strncpy_safe(copy, text, sizeof(copy));
    while ((item = strsep(&rest, ",")) != NULL) {
        size_t *target = &both;
        char   *size   = strchr(item, ':');

        if (size != NULL) {
            *size++ = '\0';
            item    = ucs_strtrim(item);
            target  = !strcasecmp(item, "intra")   ? &given.intra
                      : !strcasecmp(item, "inter") ? &given.inter
                                                   : NULL;
        }
        if ((target == NULL) ||
            (ucs_str_to_memunits(ucs_strtrim((size != NULL) ? size : item), target) != UCS_OK)) {
            return 0;
        }
    }

    *(ucp_threshold_t *)dest =
        (ucp_threshold_t){(given.intra == UCS_MEMUNITS_AUTO) ? both : given.intra,
                          (given.inter == UCS_MEMUNITS_AUTO) ? both : given.inter};
    return 1;
}

static int ucp_threshold_write(char *text, size_t max, const void *src, const void *arg)
{
    const ucp_threshold_t *threshold = src;
    char                   intra[32], inter[32];

    ucs_memunits_to_str(threshold->intra, intra, sizeof(intra));
    ucs_memunits_to_str(threshold->inter, inter, sizeof(inter));
    return (threshold->intra == threshold->inter)
               ? snprintf(text, max, "%s", intra)
               : snprintf(text, max, "intra:%s,inter:%s", intra, inter);
}

static ucs_status_t ucp_threshold_clone(const void *src, void *dest, const void *arg)
{
    *(ucp_threshold_t *)dest = *(const ucp_threshold_t *)src;
    return UCS_OK;
}

/* UCX also takes "auto", its default; and "used" or a glob, to choose among its many tables. */
static int ucp_proto_info_read(const char *text, void *dest, const void *arg)
{
    int is_choice = (strcasecmp(text, "used") == 0) || (strchr(text, '*') != NULL);

    *(int *)dest = is_choice;
    return is_choice || (strcasecmp(text, UCS_VALUE_AUTO_STR) == 0) ||
           ucs_config_sscanf_bool(text, dest, arg);
}

static ucs_config_field_t ucp_settings_table[] = {
    {"TLS", "all",
     "The transports to use, of those that `weft info -d` lists. Shared memory is posix, also\n"
     "named sm, shm or mm. Direct copy between processes needs sm, shm or cma. To exclude\n"
     "shared memory takes ^sm, or both posix and sysv.",
     ucs_offsetof(ucp_settings_t, transports), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"NET_DEVICES", "all", "The network devices to use, such as eth0 or mlx5_0:1.",
     ucs_offsetof(ucp_settings_t, net_devices), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"SHM_DEVICES", "all", "The same for shared memory, whose one device is \"memory\".",
     ucs_offsetof(ucp_settings_t, shm_devices), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"WARN_INVALID_CONFIG", "y",
     "Warn, in one line, of the transports, devices and managers that are named but not there.",
     ucs_offsetof(ucp_settings_t, warns_of_missing), UCS_CONFIG_TYPE_BOOL},

    {"SOCKADDR_TLS_PRIORITY", "auto",
     "The connection managers that listeners use and that clients try, in order: tcp, udp,\n"
     "rdmacm. Data then takes the best path. auto: the first whose transport UCX_TLS allows, and\n"
     "then tcp.",
     ucs_offsetof(ucp_settings_t, managers), UCS_CONFIG_TYPE_STRING_ARRAY},

    {"CM_USE_ALL_DEVICES", "y",
     "Whether a connection through a listener may use other network interfaces than those on "
     "which\n"
     "it was made.",
     ucs_offsetof(ucp_settings_t, leaves_cm_device), UCS_CONFIG_TYPE_BOOL},

    {"RNDV_THRESH",
     "auto",
     "The size from which a payload stays with its sender until it is matched. That costs a round\n"
     "trip, but saves a copy and the receiver's memory. auto: what suits each path.",
     ucs_offsetof(ucp_settings_t, rndv_threshold),
     {ucp_threshold_read, ucp_threshold_write, ucp_threshold_clone, ucs_config_release_nop,
      ucs_config_help_generic, ucs_config_doc_nop,
      "a size such as 8k, inf or auto; or intra:SIZE,inter:SIZE"}},

    {"UNEXPECTED_LIMIT", "256m",
     "How much memory a worker lends its peers for payload that has no receive yet, besides 256k\n"
     "for each. Past that, payload stays with its sender until it is matched.",
     ucs_offsetof(ucp_settings_t, unexpected_limit), UCS_CONFIG_TYPE_MEMUNITS},

    {"ENVELOPE_LIMIT", "4194304",
     "How many messages whose payload it has kept a worker may have unmatched at one peer, where\n"
     "each takes 256 bytes. Further sends wait.",
     ucs_offsetof(ucp_settings_t, envelope_limit), UCS_CONFIG_TYPE_ULUNITS_IN(1, 4194304)},

    {"AM_ASSEMBLY_LIMIT", "2g",
     "The longest active message for which a worker allocates memory itself: one that is sent\n"
     "eagerly, or to a handler of ucp_worker_set_am_handler(). The send of a longer one fails.",
     ucs_offsetof(ucp_settings_t, am_assembly_limit), UCS_CONFIG_TYPE_MEMUNITS},

    {"MAX_RNDV_RAILS", "auto",
     "The most lanes, and so sockets, over which one long message to another host is striped. 1: "
     "no\n"
     "striping. auto: as many as add throughput, up to 16.",
     ucs_offsetof(ucp_settings_t, max_rndv_rails), UCS_CONFIG_TYPE_ULUNITS},

    {"MAX_RMA_RAILS", "auto", "The same for a long put or get.",
     ucs_offsetof(ucp_settings_t, max_rma_rails), UCS_CONFIG_TYPE_ULUNITS},

    {"LANE_LIMIT", "64",
     "How many further lanes a worker may have at once, to and from all of its peers. Each takes "
     "a\n"
     "descriptor, and closes after two idle seconds.",
     ucs_offsetof(ucp_settings_t, lane_limit), UCS_CONFIG_TYPE_ULUNITS},

    {"KEEPALIVE_INTERVAL", "auto",
     "The longest that a UCP worker sleeps once it has made an endpoint with error handling.\n"
     "auto: 20s if that endpoint leads to the worker itself, and otherwise no limit. The\n"
     "transports' settings of this name follow it too.",
     ucs_offsetof(ucp_settings_t, keepalive_interval), UCS_CONFIG_TYPE_TIME_UNITS},

    {"PROTO_INFO",
     "n",
     "Log a line for each peer as it connects: the path, the sizes at which the protocol changes,\n"
     "and why a faster path was not taken. Log each lane too, with its device and bytes.",
     ucs_offsetof(ucp_settings_t, proto_info),
     {ucp_proto_info_read, ucs_config_sprintf_bool, ucs_config_clone_int, ucs_config_release_nop,
      ucs_config_help_generic, ucs_config_doc_nop, "y or n"}},

    {0}};

ucs_config_global_list_entry_t ucp_settings_entry = {
    .name = "Protocols", .prefix = "", .table = ucp_settings_table, .size = sizeof(ucp_settings_t)};
