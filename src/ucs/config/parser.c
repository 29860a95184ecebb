/* Gives the fields of a config table their values, by name: from the user's settings or from a
 * call. Nothing here keeps state. */
#include <ucs/config/parser.h>

#include <ucs/config/sources.h>
#include <ucs/config/table.h>
#include <ucs/debug/log.h>

#include <fnmatch.h>
#include <stdlib.h>

enum { UCS_CONFIG_MEMBER_MAX = 1024 };

typedef struct {
    void                       *opts;
    const ucs_config_sources_t *sources;
    const char                 *env_prefix;
    int                         ignore_errors;
} ucs_config_fill_t;

typedef struct {
    void       *opts;
    const char *pattern;
    const char *value;
    unsigned    num_matches;
} ucs_config_change_t;

typedef struct {
    const char               *name;
    const ucs_config_field_t *field;
    size_t                    offset;
} ucs_config_search_t;

/* Replaces a member's value, or leaves it alone if the text is bad. */
static ucs_status_t ucs_config_assign(void *opts, const ucs_config_key_t *key, const char *text)
{
    const ucs_config_parser_t *type   = &key->field->parser;
    void                      *member = UCS_PTR_BYTE_OFFSET(opts, key->offset);
    max_align_t                trial[UCS_CONFIG_MEMBER_MAX / sizeof(max_align_t)] = {0};
    ucs_status_t               status = UCS_ERR_INVALID_PARAM;
    char                      *value  = strdup(text);

    if (value == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    /* The trial's result cannot be moved into place: a table does not give a member's size, and a
     * value may point into itself. */
    if (type->read(ucs_strtrim(value), trial, type->arg) == 1) {
        type->release(trial, type->arg);
        type->release(member, type->arg);
        status = (type->read(value, member, type->arg) == 1) ? UCS_OK : UCS_ERR_NO_MEMORY;
    }

    free(value);
    return status;
}

static void ucs_config_log_bad_value(const ucs_config_field_t *field, const char *name,
                                     const char *value, const char *origin, int is_ignored)
{
    char allowed[UCS_CONFIG_TEXT_MAX] = "";

    field->parser.help(allowed, sizeof(allowed) - 1, field->parser.arg);
    ucs_log(is_ignored ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_ERROR,
            "%s='%.1000s' (%s) is not valid%s; expected %s", name, value, origin,
            is_ignored ? " in Weft, and is ignored" : "", allowed);
}

static ucs_status_t ucs_config_fill_key(const ucs_config_key_t *key, void *arg)
{
    const ucs_config_fill_t *fill = arg;
    char                     name[UCS_CONFIG_NAME_MAX];
    const char              *value, *origin;
    int                      is_ucxs;
    ucs_status_t             status;

    ucs_snprintf_safe(name, sizeof(name), "%s%s", fill->env_prefix, key->name);
    value = ucs_config_sources_get(fill->sources, name, &origin);
    if (value == NULL) {
        return UCS_OK;
    }

    if (ucs_config_field_is_deprecated(key->field)) {
        if (!fill->ignore_errors) {
            ucs_warn("%s (%s) is deprecated and has no effect; remove it", name, origin);
        }
        return UCS_OK;
    }

    status = ucs_config_assign(fill->opts, key, value);
    if (status != UCS_ERR_INVALID_PARAM) {
        return status;
    }
    if (fill->ignore_errors) {
        return UCS_OK;
    }

    is_ucxs = ucs_config_sources_is_ucxs(fill->sources, value);
    ucs_config_log_bad_value(key->field, name, value, origin, is_ucxs);
    return is_ucxs ? UCS_OK : status;
}

static ucs_status_t ucs_config_fill(ucs_config_fill_t *fill, ucs_config_global_list_entry_t *entry,
                                    const char *env_prefix)
{
    ucs_status_t status;

    status = ucs_config_parser_set_default_values(fill->opts, entry->table);
    if (status != UCS_OK) {
        if (!fill->ignore_errors) {
            ucs_error("config table '%s' has a default that its field's type refuses", entry->name);
        }
        return status;
    }

    fill->env_prefix = ucs_config_base_prefix(env_prefix);
    status = ucs_config_table_walk(entry->table, entry->prefix, ucs_config_fill_key, fill);
    if ((status == UCS_OK) && (fill->env_prefix != env_prefix)) {
        fill->env_prefix = env_prefix;
        status = ucs_config_table_walk(entry->table, entry->prefix, ucs_config_fill_key, fill);
    }

    if (status != UCS_OK) {
        ucs_config_parser_release_opts(fill->opts, entry->table);
    }
    return status;
}

ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors)
{
    ucs_config_sources_t sources;
    ucs_config_fill_t    fill = {.opts = opts, .sources = &sources, .ignore_errors = ignore_errors};
    ucs_status_t         status;

    status = ucs_config_sources_load(&sources);
    if ((status == UCS_OK) || ignore_errors) {
        status = ucs_config_fill(&fill, entry,
                                 (env_prefix != NULL) ? env_prefix : UCS_DEFAULT_ENV_PREFIX);
    } else {
        ucs_error("%s", ucs_string_buffer_cstr(&sources.error));
    }

    ucs_config_sources_cleanup(&sources);
    return status;
}

static ucs_status_t ucs_config_change_key(const ucs_config_key_t *key, void *arg)
{
    ucs_config_change_t *change = arg;
    ucs_status_t         status;

    if (ucs_config_field_is_deprecated(key->field) ||
        (fnmatch(change->pattern, key->name, 0) != 0)) {
        return UCS_OK;
    }

    ++change->num_matches;
    status = ucs_config_assign(change->opts, key, change->value);
    if (status == UCS_ERR_INVALID_PARAM) {
        ucs_config_log_bad_value(key->field, key->name, change->value,
                                 "set by the program, in a modify call", 0);
    }
    return status;
}

ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields, const char *prefix,
                                         const char *name, const char *value)
{
    ucs_config_change_t change = {.opts = opts, .pattern = name, .value = value};
    ucs_status_t        status;

    if ((name == NULL) || (value == NULL)) {
        ucs_error("cannot modify a setting: its %s is NULL", (name == NULL) ? "name" : "value");
        return UCS_ERR_INVALID_PARAM;
    }

    status = ucs_config_table_walk(fields, prefix, ucs_config_change_key, &change);
    return (change.num_matches > 0) ? status : UCS_ERR_NO_ELEM;
}

static ucs_status_t ucs_config_search_key(const ucs_config_key_t *key, void *arg)
{
    ucs_config_search_t *search = arg;

    if ((search->field == NULL) && (strcmp(key->name, search->name) == 0)) {
        search->field  = key->field;
        search->offset = key->offset;
    }
    return UCS_OK;
}

ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max)
{
    ucs_config_search_t        search = {.name = name};
    const ucs_config_parser_t *type;

    ucs_config_table_walk(fields, NULL, ucs_config_search_key, &search);
    if ((search.field == NULL) || ucs_config_field_is_deprecated(search.field)) {
        return UCS_ERR_NO_ELEM;
    }

    if (max > 0) {
        type = &search.field->parser;
        type->write(value, max, UCS_PTR_BYTE_OFFSET(opts, search.offset), type->arg);
    }
    return UCS_OK;
}

int ucs_config_parser_has_field(const ucs_config_field_t *fields, const char *prefix,
                                const char *name)
{
    ucs_config_search_t search = {.name = name};

    ucs_config_table_walk(fields, prefix, ucs_config_search_key, &search);
    return search.field != NULL;
}
