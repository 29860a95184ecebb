/* The one traversal of a config table, on which filling, changing and printing are built. It keeps
 * no state. */
#ifndef UCS_CONFIG_TABLE_H_
#define UCS_CONFIG_TABLE_H_

#include <ucs/config/parser.h>

BEGIN_C_DECLS

/* Room for a variable's whole name, and for its value or its type's help as text. */
enum { UCS_CONFIG_NAME_MAX = 256, UCS_CONFIG_TEXT_MAX = 16384 };

/* Further flags for ucs_config_parser_print_opts(). */
enum {
    UCS_CONFIG_PRINT_ORIGIN   = UCS_BIT(16), /* where each value came from */
    UCS_CONFIG_PRINT_ONLY_SET = UCS_BIT(17) /* leave out what has its default for lack of a value */
};

/* A field under one of its names. */
typedef struct {
    const ucs_config_field_t *field;
    size_t                    offset;       /* of the member in the outermost struct */
    const char               *name;         /* with a table's prefix, but without "UCX_" */
    int                       is_strongest; /* no other name of the field overrides this one */
} ucs_config_key_t;

typedef ucs_status_t (*ucs_config_visit_t)(const ucs_config_key_t *key, void *arg);

/* Visits each field, those of nested tables included, once for each of its names, weakest first.
 * Stops at the first status other than UCS_OK, and returns it. */
ucs_status_t ucs_config_table_walk(const ucs_config_field_t *fields, const char *prefix,
                                   ucs_config_visit_t visit, void *arg);

static inline int ucs_config_field_is_table(const ucs_config_field_t *field)
{
    return field->parser.read == ucs_config_sscanf_table;
}

static inline int ucs_config_field_is_deprecated(const ucs_config_field_t *field)
{
    return field->offset == UCS_CONFIG_DEPRECATED_FIELD_OFFSET;
}

/* Aliases and deprecated fields have no member of their own. */
static inline int ucs_config_field_owns_member(const ucs_config_field_t *field)
{
    return (field->dfl_value != NULL) && !ucs_config_field_is_deprecated(field);
}

END_C_DECLS

#endif
