/* Keeps each config that the API hands out behind a header that names its table. */
#include "config.h"

#include <uct/api/uct.h>
#include <ucs/sys/string.h>

#include <stdlib.h>

enum { UCT_CONFIG_NAME_MAX = 256 };

typedef struct {
    ucs_config_global_list_entry_t *entry;
    max_align_t                     values[];
} uct_config_bundle_t;

static uct_config_bundle_t *uct_config_bundle(const void *config)
{
    return ucs_container_of(config, uct_config_bundle_t, values);
}

static uct_config_bundle_t *uct_config_bundle_new(ucs_config_global_list_entry_t *entry)
{
    uct_config_bundle_t *bundle = calloc(1, sizeof(*bundle) + entry->size);

    if (bundle != NULL) {
        bundle->entry = entry;
    }
    return bundle;
}

ucs_status_t uct_config_read(ucs_config_global_list_entry_t *entry, const char *env_prefix,
                             void **config_p)
{
    const char          *word = (env_prefix != NULL) ? env_prefix : "";
    uct_config_bundle_t *bundle;
    ucs_status_t         status;
    char                *prefix;

    if (asprintf(&prefix, "%s%s" UCS_DEFAULT_ENV_PREFIX, word, (*word != '\0') ? "_" : "") < 0) {
        return UCS_ERR_NO_MEMORY;
    }

    bundle = uct_config_bundle_new(entry);
    status = (bundle != NULL) ? ucs_config_parser_fill_opts(bundle->values, entry, prefix, 0)
                              : UCS_ERR_NO_MEMORY;
    free(prefix);
    if (status != UCS_OK) {
        free(bundle);
        return status;
    }

    *config_p = bundle->values;
    return UCS_OK;
}

int uct_config_is_of(const void *config, const ucs_config_global_list_entry_t *entry)
{
    return (config != NULL) && (uct_config_bundle(config)->entry == entry);
}

ucs_status_t uct_config_clone(const void *config, void **copy_p)
{
    uct_config_bundle_t *copy = uct_config_bundle_new(uct_config_bundle(config)->entry);
    ucs_status_t         status;

    if (copy == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ucs_config_parser_clone_opts(config, copy->values, copy->entry->table);
    if (status != UCS_OK) {
        free(copy);
        return status;
    }

    *copy_p = copy->values;
    return UCS_OK;
}

/* A field of a nested table answers to the outer table's prefix too. */
static const char *uct_config_full_name(const ucs_config_global_list_entry_t *entry,
                                        const char *name, char *buffer, size_t max)
{
    ucs_snprintf_safe(buffer, max, "%s%s", entry->prefix ?: "", name);
    return buffer;
}

ucs_status_t uct_config_get(void *config, const char *name, char *value, size_t max)
{
    const ucs_config_global_list_entry_t *entry      = uct_config_bundle(config)->entry;
    ucs_config_field_t                    prefixed[] = {
                           {entry->prefix ?: "", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(entry->table)}, {0}};
    ucs_status_t status = ucs_config_parser_get_value(config, entry->table, name, value, max);
    char         full[UCT_CONFIG_NAME_MAX];

    return (status != UCS_ERR_NO_ELEM)
               ? status
               : ucs_config_parser_get_value(config, prefixed,
                                             uct_config_full_name(entry, name, full, sizeof(full)),
                                             value, max);
}

ucs_status_t uct_config_modify(void *config, const char *name, const char *value)
{
    const ucs_config_global_list_entry_t *entry = uct_config_bundle(config)->entry;
    char                                  full[UCT_CONFIG_NAME_MAX];
    ucs_status_t                          status;

    /* Programs name a field both with its table's prefix and without. */
    status = ucs_config_parser_set_value(config, entry->table, entry->prefix, name, value);
    if (status == UCS_ERR_NO_ELEM) {
        status = ucs_config_parser_set_value(config, entry->table, NULL, name, value);
    }
    if (status == UCS_ERR_NO_ELEM) {
        status = ucs_config_parser_set_value(config, entry->table, entry->prefix,
                                             uct_config_full_name(entry, name, full, sizeof(full)),
                                             value);
    }
    return status;
}

void uct_config_release(void *config)
{
    uct_config_bundle_t *bundle = uct_config_bundle(config);

    ucs_config_parser_release_opts(config, bundle->entry->table);
    free(bundle);
}
