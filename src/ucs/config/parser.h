/* Config tables: each describes the members of a struct, which the parser fills from defaults,
 * ucx.conf and the environment. The parser keeps no state, so threads may use it on separate
 * structs at once. */
#ifndef UCS_CONFIG_PARSER_H
#define UCS_CONFIG_PARSER_H

#include <ucs/config/types.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/string.h>
#include <ucs/type/status.h>

#include <stdint.h>
#include <stdio.h>

BEGIN_C_DECLS

#define UCS_DEFAULT_ENV_PREFIX "UCX_"
#define UCX_CONFIG_FILE_NAME   "ucx.conf"
#define UCS_CONFIG_PARSER_ALL  "all"

/* The offset of a field that no longer has a member. Setting it draws a warning. */
#define UCS_CONFIG_DEPRECATED_FIELD_OFFSET SIZE_MAX

/* A field's type, whose values take at most 1 KiB. Every function is given `arg`. `read` returns 1,
 * or 0 for bad text, having then allocated nothing. `write` returns nonzero. `help` says what
 * `read` accepts, and `doc` may add to the field's description. */
typedef struct ucs_config_parser {
    int (*read)(const char *buf, void *dest, const void *arg);
    int (*write)(char *buf, size_t max, const void *src, const void *arg);
    ucs_status_t (*clone)(const void *src, void *dest, const void *arg);
    void (*release)(void *ptr, const void *arg);
    void (*help)(char *buf, size_t max, const void *arg);
    void (*doc)(ucs_string_buffer_t *strb, const void *arg);
    const void *arg;
} ucs_config_parser_t;

typedef struct ucs_config_array {
    size_t              elem_size;
    ucs_config_parser_t parser;
} ucs_config_array_t;

/* A row of a table, which ends at a NULL name. A row with no default is an alias: a second name for
 * the member at its offset. */
typedef struct ucs_config_field {
    const char         *name;
    const char         *dfl_value;
    const char         *doc;
    size_t              offset;
    ucs_config_parser_t parser;
} ucs_config_field_t;

typedef struct ucs_config_global_list_entry {
    const char         *name;   /* a title */
    const char         *prefix; /* such as "TCP_"; may be NULL */
    ucs_config_field_t *table;
    size_t              size; /* of the struct that the table describes */
    ucs_list_link_t     list; /* for the table's owner, as is flags */
    uint8_t             flags;
} ucs_config_global_list_entry_t;

typedef struct ucs_range_spec {
    unsigned first;
    unsigned last; /* inclusive */
} ucs_range_spec_t;

#define UCS_CONFIG_DECLARE_TABLE(_table, _name, _prefix, _type)     \
    static ucs_config_global_list_entry_t _table##_config_entry = { \
        _name, _prefix, _table, sizeof(_type), {NULL, NULL}, 0};

#define UCS_CONFIG_GET_TABLE(_table) (&_table##_config_entry)

/* Keeps a table in a list of the client's for as long as the table's code is loaded. */
#define UCS_CONFIG_REGISTER_TABLE_ENTRY(_entry, _list) \
    UCS_STATIC_INIT                                    \
    {                                                  \
        ucs_list_add_tail(_list, &(_entry)->list);     \
    }                                                  \
    UCS_STATIC_CLEANUP                                 \
    {                                                  \
        ucs_list_del(&(_entry)->list);                 \
    }

#define UCS_CONFIG_REGISTER_TABLE(_table, _name, _prefix, _type, _list) \
    UCS_CONFIG_DECLARE_TABLE(_table, _name, _prefix, _type)             \
    UCS_CONFIG_REGISTER_TABLE_ENTRY(UCS_CONFIG_GET_TABLE(_table), _list)

#define UCS_CONFIG_DECLARE_ARRAY(_name) extern ucs_config_array_t ucs_config_array_##_name;

#define UCS_CONFIG_DEFINE_ARRAY(_name, _elem_size, ...) \
    ucs_config_array_t ucs_config_array_##_name = {_elem_size, __VA_ARGS__};

/* Fills opts. With an env_prefix such as "MPI_UCX_", those variables override the "UCX_" ones.
 * UCS_ERR_INVALID_PARAM, logged: a value or a file is bad, and opts needs no release. With
 * ignore_errors, whatever is bad is skipped in silence. */
ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors);

ucs_status_t ucs_config_parser_set_default_values(void *opts, ucs_config_field_t *fields);

ucs_status_t ucs_config_parser_clone_opts(const void *src, void *dst, ucs_config_field_t *fields);

void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields);

/* Sets each field whose name, after the table's prefix (which may be NULL), matches the glob
 * `name`. UCS_ERR_NO_ELEM, silently: none does. UCS_ERR_INVALID_PARAM, logged: the value is bad,
 * and the field keeps its old one. */
ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields, const char *prefix,
                                         const char *name, const char *value);

/* Writes a field's value as text. UCS_ERR_NO_ELEM: there is no such field. */
ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max);

/* Whether `name`, which includes the table's prefix but not "UCX_", is one of the table's. */
int ucs_config_parser_has_field(const ucs_config_field_t *fields, const char *prefix,
                                const char *name);

/* Prints, in the syntax of ucx.conf, the variables whose name contains `filter`, or all if NULL. */
void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *prefix, ucs_config_print_flags_t flags,
                                  const char *filter);

/* The index of the first entry that matches str, or -1. Entries are globs in either case, and may
 * hold one range of numbers, as in "mlx5_[0-11]:1". */
int ucs_config_names_search(const ucs_config_names_array_t *config_names, const char *str);

/* Field types. Each comment gives the C type of the member. */

#define UCS_CONFIG_TYPE_OF(_read, _write, _clone, _release, _help, _arg)                     \
    {                                                                                        \
        ucs_config_sscanf_##_read, ucs_config_sprintf_##_write, ucs_config_clone_##_clone,   \
            ucs_config_release_##_release, ucs_config_help_##_help, ucs_config_doc_nop, _arg \
    }

/* char * */
#define UCS_CONFIG_TYPE_STRING UCS_CONFIG_TYPE_OF(string, string, string, string, generic, "text")

/* int, unsigned and unsigned long */
#define UCS_CONFIG_TYPE_INT UCS_CONFIG_TYPE_OF(int, int, int, nop, generic, "an integer")
#define UCS_CONFIG_TYPE_UINT \
    UCS_CONFIG_TYPE_OF(uint, uint, uint, nop, generic, "a whole number below 2^32, or inf")
#define UCS_CONFIG_TYPE_ULONG \
    UCS_CONFIG_TYPE_OF(ulong, ulong, ulong, nop, generic, "a whole number")
#define UCS_CONFIG_TYPE_ULUNITS \
    UCS_CONFIG_TYPE_OF(ulunits, ulunits, ulong, nop, generic, "a whole number, inf or auto")

/* size_t, which may be UCS_MEMUNITS_INF or UCS_MEMUNITS_AUTO */
#define UCS_CONFIG_TYPE_MEMUNITS                                \
    UCS_CONFIG_TYPE_OF(memunits, memunits, ulong, nop, generic, \
                       "a whole number with an optional k, m, g or t; inf; or auto")

/* int, ucs_ternary_auto_value_t and ucs_on_off_auto_value_t */
#define UCS_CONFIG_TYPE_BOOL UCS_CONFIG_TYPE_OF(bool, bool, int, nop, generic, "y or n")
#define UCS_CONFIG_TYPE_TERNARY \
    UCS_CONFIG_TYPE_OF(ternary, ternary_auto, int, nop, generic, "y, n or try")
#define UCS_CONFIG_TYPE_TERNARY_AUTO \
    UCS_CONFIG_TYPE_OF(ternary_auto, ternary_auto, int, nop, generic, "y, n, try or auto")
#define UCS_CONFIG_TYPE_ON_OFF_AUTO \
    UCS_CONFIG_TYPE_OF(on_off_auto, on_off_auto, int, nop, generic, "on, off or auto")

/* double, in seconds */
#define UCS_CONFIG_TYPE_TIME                             \
    UCS_CONFIG_TYPE_OF(time, time, double, nop, generic, \
                       "a number with m, s (the default), ms, us or ns")

/* ucs_time_t, in nanoseconds, which may be UCS_ULUNITS_INF or UCS_ULUNITS_AUTO */
#define UCS_CONFIG_TYPE_TIME_UNITS                                  \
    UCS_CONFIG_TYPE_OF(time_units, time_units, ulong, nop, generic, \
                       "a number with m, s (the default), ms, us or ns; inf; or auto")

/* ucs_range_spec_t */
#define UCS_CONFIG_TYPE_RANGE_SPEC                                       \
    UCS_CONFIG_TYPE_OF(range_spec, range_spec, range_spec, nop, generic, \
                       "a whole number, or a range as low-high")

/* An index (unsigned) or a set of indices (uint64_t) in a NULL-ended list of names */
#define UCS_CONFIG_TYPE_ENUM(_names) UCS_CONFIG_TYPE_OF(enum, enum, uint, nop, enum, _names)
#define UCS_CONFIG_TYPE_BITMAP(_names) \
    UCS_CONFIG_TYPE_OF(bitmap, bitmap, ulong, nop, bitmap, _names)

/* ucs_log_component_config_t */
#define UCS_CONFIG_TYPE_LOG_COMP \
    UCS_CONFIG_TYPE_OF(enum, enum, log_comp, nop, enum, ucs_log_level_names)

/* UCS_CONFIG_ARRAY_FIELD, of an element type made with UCS_CONFIG_DEFINE_ARRAY */
#define UCS_CONFIG_TYPE_ARRAY(_name) \
    UCS_CONFIG_TYPE_OF(array, array, array, array, array, &ucs_config_array_##_name)

/* ucs_config_names_array_t */
#define UCS_CONFIG_TYPE_STRING_ARRAY UCS_CONFIG_TYPE_ARRAY(string)

/* ucs_config_allow_list_t */
#define UCS_CONFIG_TYPE_ALLOW_LIST                                                 \
    UCS_CONFIG_TYPE_OF(allow_list, allow_list, allow_list, allow_list, allow_list, \
                       &ucs_config_array_string)

/* A struct with a table of its own. The row's name is that table's prefix, and its default, such as
 * "A=1;B=2", replaces some of that table's defaults. The inner fields also answer to the prefix of
 * each enclosing table, and the outermost wins. */
#define UCS_CONFIG_TYPE_TABLE(_fields)                                                   \
    {                                                                                    \
        ucs_config_sscanf_table, NULL, ucs_config_clone_table, ucs_config_release_table, \
            ucs_config_help_table, ucs_config_doc_nop, _fields                           \
    }

/* No member; goes with UCS_CONFIG_DEPRECATED_FIELD_OFFSET */
#define UCS_CONFIG_TYPE_DEPRECATED                           \
    {                                                        \
        NULL, NULL, NULL, NULL, NULL, ucs_config_doc_nop, "" \
    }

/* The parts that field types are made of. */

extern ucs_config_array_t ucs_config_array_string;

int ucs_config_sscanf_string(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_int(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_uint(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_ulong(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_ulunits(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_memunits(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_bool(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_ternary(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_ternary_auto(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_on_off_auto(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_time(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_time_units(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_range_spec(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_enum(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_bitmap(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_array(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_allow_list(const char *buf, void *dest, const void *arg);
int ucs_config_sscanf_table(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_string(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_int(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_uint(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_ulong(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_ulunits(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_memunits(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_bool(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_ternary_auto(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_on_off_auto(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_time(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_time_units(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_range_spec(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_enum(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_bitmap(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_array(char *buf, size_t max, const void *src, const void *arg);
int ucs_config_sprintf_allow_list(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_string(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_int(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_uint(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_ulong(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_double(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_range_spec(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_log_comp(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_array(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_allow_list(const void *src, void *dest, const void *arg);
ucs_status_t ucs_config_clone_table(const void *src, void *dest, const void *arg);

void ucs_config_release_nop(void *ptr, const void *arg);
void ucs_config_release_string(void *ptr, const void *arg);
void ucs_config_release_array(void *ptr, const void *arg);
void ucs_config_release_allow_list(void *ptr, const void *arg);
void ucs_config_release_table(void *ptr, const void *arg);

void ucs_config_help_generic(char *buf, size_t max, const void *arg);
void ucs_config_help_enum(char *buf, size_t max, const void *arg);
void ucs_config_help_bitmap(char *buf, size_t max, const void *arg);
void ucs_config_help_array(char *buf, size_t max, const void *arg);
void ucs_config_help_allow_list(char *buf, size_t max, const void *arg);
void ucs_config_help_table(char *buf, size_t max, const void *arg);

void ucs_config_doc_nop(ucs_string_buffer_t *strb, const void *arg);

END_C_DECLS

#endif
