/* Reads, copies, changes and prints the settings of a context. */
#include "config.h"

#include <uct/cm/cm.h>
#include <uct/components.h>
#include <uct/md/config.h>
#include <ucs/config/global_config.h>
#include <ucs/config/unused.h>
#include <ucs/debug/log.h>

#include <stdlib.h>

enum { UCP_MAX_TABLES = 1 + 2 * UCP_MAX_TRANSPORTS };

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
        ucs_status_t status = uct_config_modify(*parts[i].values, name, value);

        result = (status == UCS_ERR_NO_ELEM) ? result : status;
    }

    if (result != UCS_ERR_NO_ELEM) {
        return result;
    }
    if (ucs_config_is_ignored_ucx_name(name)) {
        ucs_info("the setting %s has no effect in Weft", name);
        return UCS_OK;
    }

    ucs_error("there is no setting named '%s'; `weft info -f` lists them", name);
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
