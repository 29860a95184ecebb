/* Reads, copies, changes and prints the settings of a context. */
#include "config.h"

#include <uct/base/cm.h>
#include <uct/base/config.h>
#include <ucs/config/global_config.h>
#include <ucs/config/unused.h>
#include <ucs/debug/log.h>

#include <stdlib.h>

enum { UCP_MAX_TABLES = 1 + 2 * UCP_MAX_TRANSPORTS };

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

static ucs_config_field_t ucp_settings_table[] = {
    {"TLS", "all",
     "The transports to use, or after a leading ^ those not to use: self, tcp, and posix (shared\n"
     "memory, also named sm, shm or mm). Direct copy between processes needs sm, shm or cma.",
     ucs_offsetof(ucp_settings_t, transports), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"NET_DEVICES", "all", "The network interfaces to use, or after a leading ^ those not to use.",
     ucs_offsetof(ucp_settings_t, net_devices), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"SHM_DEVICES", "all", "The same for shared memory, whose one device is \"memory\".",
     ucs_offsetof(ucp_settings_t, shm_devices), UCS_CONFIG_TYPE_ALLOW_LIST},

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
     "each takes 256 bytes. Further sends wait. This is also the highest value.",
     ucs_offsetof(ucp_settings_t, envelope_limit), UCS_CONFIG_TYPE_ULUNITS},

    {NULL}};

static ucs_config_global_list_entry_t ucp_settings_entry = {
    .name = "Protocols", .prefix = "", .table = ucp_settings_table, .size = sizeof(ucp_settings_t)};

/* One table, and the member of a config that points to its values. */
typedef struct {
    ucs_config_global_list_entry_t *entry;
    void                          **values;
} ucp_config_part_t;

static unsigned ucp_config_list_parts(const ucp_config_t *source, ucp_config_part_t *parts)
{
    ucp_config_t *config = ucs_const_cast(ucp_config_t *, source);
    unsigned      count  = 0;

    parts[count++] = (ucp_config_part_t){&ucp_settings_entry, (void **)&config->settings};
    for (unsigned i = 0; i < config->num_transports; ++i) {
        ucp_transport_t       *transport = &config->transports[i];
        const uct_component_t *component = transport->component;

        parts[count++] = (ucp_config_part_t){component->iface_config, &transport->config};
        if (component->cm_class != NULL) {
            parts[count++] =
                (ucp_config_part_t){component->cm_class->config, (void **)&transport->cm_config};
        }
    }
    return count;
}

static ucs_status_t ucp_config_init(ucp_config_t *config, const char *prefix, const char *suffix)
{
    *config = (ucp_config_t){0};
    for (; uct_components()[config->num_transports] != NULL; ++config->num_transports) {
        config->transports[config->num_transports].component =
            uct_components()[config->num_transports];
    }
    return (asprintf(&config->prefix, "%s%s", prefix, suffix) < 0) ? UCS_ERR_NO_MEMORY : UCS_OK;
}

ucs_status_t ucp_config_load(ucp_config_t *config, const char *env_prefix)
{
    int               has_prefix = (env_prefix != NULL) && (*env_prefix != '\0');
    ucp_config_part_t parts[UCP_MAX_TABLES];
    ucs_status_t      status;
    unsigned          count;

    status = ucp_config_init(config, has_prefix ? env_prefix : "", has_prefix ? "_UCX_" : "UCX_");
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_global_opts_check();
    count  = ucp_config_list_parts(config, parts);
    for (unsigned i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = uct_config_read(parts[i].entry, env_prefix, parts[i].values);
    }
    if (status != UCS_OK) {
        ucp_config_cleanup(config);
    }
    return status;
}

ucs_status_t ucp_config_copy(ucp_config_t *copy, const ucp_config_t *config)
{
    ucp_config_part_t from[UCP_MAX_TABLES], to[UCP_MAX_TABLES];
    ucs_status_t      status = ucp_config_init(copy, config->prefix, "");
    unsigned          count;

    if (status != UCS_OK) {
        return status;
    }

    ucp_config_list_parts(config, from);
    count = ucp_config_list_parts(copy, to);
    for (unsigned i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = uct_config_clone(*from[i].values, to[i].values);
    }
    if (status != UCS_OK) {
        ucp_config_cleanup(copy);
    }
    return status;
}

void ucp_config_cleanup(ucp_config_t *config)
{
    ucp_config_part_t parts[UCP_MAX_TABLES];

    for (unsigned i = ucp_config_list_parts(config, parts); i-- > 0;) {
        if (*parts[i].values != NULL) {
            uct_config_release(*parts[i].values);
        }
    }
    free(config->prefix);
}

ucs_status_t ucp_config_set(ucp_config_t *config, const char *name, const char *value)
{
    ucp_config_part_t parts[UCP_MAX_TABLES];
    unsigned          count  = ucp_config_list_parts(config, parts);
    ucs_status_t      result = ucs_global_opts_set_value(name, value);

    /* A name without its transport's prefix goes to every table that has it. */
    for (unsigned i = 0; (i < count) && ((result == UCS_OK) || (result == UCS_ERR_NO_ELEM)); ++i) {
        const ucs_config_global_list_entry_t *entry = parts[i].entry;
        ucs_status_t                          status;

        status =
            ucs_config_parser_set_value(*parts[i].values, entry->table, entry->prefix, name, value);
        if (status == UCS_ERR_NO_ELEM) {
            status = ucs_config_parser_set_value(*parts[i].values, entry->table, NULL, name, value);
        }
        result = (status == UCS_ERR_NO_ELEM) ? result : status;
    }

    if (result != UCS_ERR_NO_ELEM) {
        return result;
    }
    if (ucs_config_is_ignored_ucx_name(name)) {
        ucs_info("the setting %s has no effect in Weft", name);
        return UCS_OK;
    }

    ucs_error("there is no setting named '%s'; `weft info --config` lists them", name);
    return UCS_ERR_INVALID_PARAM;
}

void ucp_config_write(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t flags)
{
    ucp_config_part_t parts[UCP_MAX_TABLES];
    unsigned          count = ucp_config_list_parts(config, parts);

    for (unsigned i = 0; i < count; ++i) {
        const ucs_config_global_list_entry_t *entry = parts[i].entry;

        if (entry->table->name != NULL) {
            ucs_config_parser_print_opts(
                stream, ((i == 0) && (title != NULL)) ? title : entry->name, *parts[i].values,
                entry->table, entry->prefix, UCS_DEFAULT_ENV_PREFIX, flags, NULL);
        }
    }
    ucs_config_parser_print_opts(stream, ucs_global_config_entry.name, ucs_global_config(),
                                 ucs_global_config_entry.table, ucs_global_config_entry.prefix,
                                 UCS_DEFAULT_ENV_PREFIX, flags, NULL);
}

void ucp_config_warn_unused(const ucp_config_t *config)
{
    const ucs_config_global_list_entry_t *tables[UCP_MAX_TABLES + 1] = {NULL};
    ucp_config_part_t                     parts[UCP_MAX_TABLES];

    for (unsigned i = ucp_config_list_parts(config, parts); i-- > 0;) {
        tables[i] = parts[i].entry;
    }
    ucs_config_warn_unused(config->prefix, tables);
}
