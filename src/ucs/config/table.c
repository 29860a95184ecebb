/* The structure of config tables: nesting, names, and the life of the struct that one describes.
 * Nothing here looks at the environment or keeps state. */
#include <ucs/config/table.h>

#include <stdlib.h>

/* A table, within the tables that enclose it. */
typedef struct ucs_config_scope {
    const char                    *prefix;
    size_t                         offset;
    const struct ucs_config_scope *outer;
} ucs_config_scope_t;

static ucs_status_t ucs_config_visit_names(const ucs_config_field_t *field,
                                           const ucs_config_scope_t *scope,
                                           ucs_config_visit_t visit, void *arg)
{
    char             name[UCS_CONFIG_NAME_MAX];
    ucs_config_key_t key    = {field, scope->offset + field->offset, name, 0};
    ucs_status_t     status = UCS_OK;

    for (; !key.is_strongest && (status == UCS_OK); scope = scope->outer) {
        const char *prefix = (scope->prefix != NULL) ? scope->prefix : "";

        /* An outermost table with no prefix at all lends no name to the tables inside it. */
        key.is_strongest = (scope->outer == NULL) || (scope->outer->prefix == NULL);
        if (key.is_strongest || (strcmp(prefix, scope->outer->prefix) != 0)) {
            ucs_snprintf_safe(name, sizeof(name), "%s%s", prefix, field->name);
            status = visit(&key, arg);
        }
    }
    return status;
}

static ucs_status_t ucs_config_visit_scope(const ucs_config_field_t *fields,
                                           const ucs_config_scope_t *scope,
                                           ucs_config_visit_t visit, void *arg)
{
    ucs_status_t status = UCS_OK;

    for (const ucs_config_field_t *field = fields; (field->name != NULL) && (status == UCS_OK);
         ++field) {
        if (ucs_config_field_is_table(field)) {
            const ucs_config_scope_t inner = {field->name, scope->offset + field->offset, scope};

            status = ucs_config_visit_scope(field->parser.arg, &inner, visit, arg);
        } else {
            status = ucs_config_visit_names(field, scope, visit, arg);
        }
    }
    return status;
}

ucs_status_t ucs_config_table_walk(const ucs_config_field_t *fields, const char *prefix,
                                   ucs_config_visit_t visit, void *arg)
{
    const ucs_config_scope_t scope = {.prefix = prefix};

    return ucs_config_visit_scope(fields, &scope, visit, arg);
}

/* Releases the members of the fields that come before `end`, which may be NULL for all. */
static void ucs_config_release_until(void *opts, const ucs_config_field_t *fields,
                                     const ucs_config_field_t *end)
{
    for (const ucs_config_field_t *field = fields; (field != end) && (field->name != NULL);
         ++field) {
        if (ucs_config_field_owns_member(field)) {
            field->parser.release(UCS_PTR_BYTE_OFFSET(opts, field->offset), field->parser.arg);
        }
    }
}

void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields)
{
    ucs_config_release_until(opts, fields, NULL);
}

ucs_status_t ucs_config_parser_set_default_values(void *opts, ucs_config_field_t *fields)
{
    for (const ucs_config_field_t *field = fields; field->name != NULL; ++field) {
        if (!ucs_config_field_owns_member(field) ||
            (field->parser.read(field->dfl_value, UCS_PTR_BYTE_OFFSET(opts, field->offset),
                                field->parser.arg) == 1)) {
            continue;
        }

        ucs_config_release_until(opts, fields, field);
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

ucs_status_t ucs_config_parser_clone_opts(const void *src, void *dst, ucs_config_field_t *fields)
{
    for (const ucs_config_field_t *field = fields; field->name != NULL; ++field) {
        ucs_status_t status;

        if (!ucs_config_field_owns_member(field)) {
            continue;
        }

        status = field->parser.clone(UCS_PTR_BYTE_OFFSET(src, field->offset),
                                     UCS_PTR_BYTE_OFFSET(dst, field->offset), field->parser.arg);
        if (status != UCS_OK) {
            ucs_config_release_until(dst, fields, field);
            return status;
        }
    }
    return UCS_OK;
}

/* Applies a list such as "A=1;B=2", which it cuts up. */
static int ucs_config_apply_overrides(void *opts, ucs_config_field_t *fields, char *list)
{
    char *rest;

    for (char *value = strtok_r(list, ";", &rest); value != NULL;
         value       = strtok_r(NULL, ";", &rest)) {
        const char *name = strsep(&value, "=");

        if ((value == NULL) ||
            (ucs_config_parser_set_value(opts, fields, NULL, name, value) != UCS_OK)) {
            return 0;
        }
    }
    return 1;
}

int ucs_config_sscanf_table(const char *buf, void *dest, const void *arg)
{
    ucs_config_field_t *fields = (ucs_config_field_t *)arg;
    char               *overrides;
    int                 ok;

    if (ucs_config_parser_set_default_values(dest, fields) != UCS_OK) {
        return 0;
    }

    overrides = strdup(buf);
    ok        = (overrides != NULL) && ucs_config_apply_overrides(dest, fields, overrides);
    if (!ok) {
        ucs_config_parser_release_opts(dest, fields);
    }
    free(overrides);
    return ok;
}

ucs_status_t ucs_config_clone_table(const void *src, void *dest, const void *arg)
{
    return ucs_config_parser_clone_opts(src, dest, (ucs_config_field_t *)arg);
}

void ucs_config_release_table(void *ptr, const void *arg)
{
    ucs_config_release_until(ptr, arg, NULL);
}

void ucs_config_help_table(char *buf, size_t max, const void *arg)
{
    ucs_strncpy_safe(buf, "NAME=value pairs, separated by semicolons", max);
}
