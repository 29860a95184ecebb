/* Prints a config struct in the syntax of ucx.conf. Nothing here keeps state. */
#include <ucs/config/sources.h>
#include <ucs/config/table.h>

#include <sys/param.h>

enum { UCS_CONFIG_ORIGIN_COLUMN = 40 };

typedef struct {
    FILE                *stream;
    const char          *title; /* NULL once printed, or if not wanted */
    const void          *opts;
    const char          *env_prefix;
    const char          *filter;
    unsigned             flags;
    ucs_config_sources_t sources;
    ucs_string_buffer_t  weaker_names;    /* of the field being visited */
    const char          *origin;          /* of its value under the names so far, or NULL */
    const char          *prefixed_origin; /* the same under env_prefix, which wins */
} ucs_config_printer_t;

static void ucs_config_print_title(ucs_config_printer_t *printer)
{
    if (printer->title != NULL) {
        fprintf(printer->stream, "#\n# %s\n#\n\n", printer->title);
        printer->title = NULL;
    }
}

static void ucs_config_print_doc(const ucs_config_printer_t *printer,
                                 const ucs_config_field_t   *field)
{
    ucs_string_buffer_t doc                         = UCS_STRING_BUFFER_INITIALIZER;
    char                syntax[UCS_CONFIG_TEXT_MAX] = "";

    if (field->doc != NULL) {
        ucs_string_buffer_appendf(&doc, "%s\n", field->doc);
    }
    if (field->parser.doc != NULL) {
        field->parser.doc(&doc, field->parser.arg);
    }
    ucs_string_buffer_dump(&doc, "# ", printer->stream);

    field->parser.help(syntax, sizeof(syntax) - 1, field->parser.arg);
    fprintf(printer->stream, "#   syntax: %s\n", syntax);
    if (printer->flags & UCS_CONFIG_PRINT_ORIGIN) {
        fprintf(printer->stream, "#   default: %s\n", field->dfl_value ?: "");
        fprintf(printer->stream, "#   origin: %s\n", printer->origin ?: "default");
    }
    ucs_string_buffer_dump(&printer->weaker_names, "#   inherits: ", printer->stream);
    ucs_string_buffer_cleanup(&doc);
}

/* The quote that keeps part of a value from being read back as a comment, or "". */
static const char *ucs_config_quote_for(const char *value)
{
    if ((strstr(value, " #") == NULL) && (strstr(value, " ;") == NULL)) {
        return "";
    }
    return (strchr(value, '"') == NULL) ? "\"" : "'";
}

static void ucs_config_print_field(ucs_config_printer_t *printer, const ucs_config_key_t *key,
                                   const char *name)
{
    const ucs_config_field_t *field    = key->field;
    int                       with_doc = printer->flags & UCS_CONFIG_PRINT_DOC;
    int                       as_comment =
        (printer->flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) && (printer->origin == NULL);
    char value[UCS_CONFIG_TEXT_MAX] = "";
    int  width;

    ucs_config_print_title(printer);
    if (ucs_config_field_is_deprecated(field)) {
        fprintf(printer->stream, "# %s is deprecated\n%s", name, with_doc ? "\n" : "");
        return;
    }

    if (with_doc) {
        ucs_config_print_doc(printer, field);
    }
    field->parser.write(value, sizeof(value) - 1, UCS_PTR_BYTE_OFFSET(printer->opts, key->offset),
                        field->parser.arg);
    width = fprintf(printer->stream, "%s%s=%s%s%s", as_comment ? "# " : "", name,
                    ucs_config_quote_for(value), value, ucs_config_quote_for(value));
    if ((printer->flags & UCS_CONFIG_PRINT_ORIGIN) && !with_doc) {
        fprintf(printer->stream, "%*s # %s", MAX(UCS_CONFIG_ORIGIN_COLUMN - width, 0), "",
                printer->origin ?: "default");
    }
    fprintf(printer->stream, "\n%s", with_doc ? "\n" : "");
}

static int ucs_config_is_wanted(const ucs_config_printer_t *printer, const ucs_config_key_t *key,
                                const char *name)
{
    return (ucs_config_field_owns_member(key->field) ||
            (printer->flags & UCS_CONFIG_PRINT_HIDDEN)) &&
           ((printer->origin != NULL) || !(printer->flags & UCS_CONFIG_PRINT_ONLY_SET)) &&
           ((printer->filter == NULL) || (strcasestr(name, printer->filter) != NULL));
}

static ucs_status_t ucs_config_print_key(const ucs_config_key_t *key, void *arg)
{
    ucs_config_printer_t *printer = arg;
    char                  name[UCS_CONFIG_NAME_MAX];

    ucs_snprintf_safe(name, sizeof(name), "%s%s", ucs_config_base_prefix(printer->env_prefix),
                      key->name);
    ucs_config_sources_get(&printer->sources, name, &printer->origin);
    ucs_snprintf_safe(name, sizeof(name), "%s%s", printer->env_prefix, key->name);
    ucs_config_sources_get(&printer->sources, name, &printer->prefixed_origin);

    if (!key->is_strongest) {
        ucs_string_buffer_appendf(&printer->weaker_names, "%s\n", name);
        return UCS_OK;
    }

    printer->origin = printer->prefixed_origin ?: printer->origin;
    if (ucs_config_is_wanted(printer, key, name)) {
        ucs_config_print_field(printer, key, name);
    }

    ucs_string_buffer_reset(&printer->weaker_names);
    printer->origin = printer->prefixed_origin = NULL;
    return UCS_OK;
}

void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *prefix, ucs_config_print_flags_t flags,
                                  const char *filter)
{
    ucs_config_printer_t printer = {
        .stream     = stream,
        .title      = (flags & UCS_CONFIG_PRINT_HEADER) ? title : NULL,
        .opts       = opts,
        .env_prefix = (prefix != NULL) ? prefix : UCS_DEFAULT_ENV_PREFIX,
        .filter     = filter,
        .flags      = flags,
    };

    if (!(flags & UCS_CONFIG_PRINT_CONFIG)) {
        ucs_config_print_title(&printer);
        return;
    }

    /* A bad file was reported when opts was filled. */
    ucs_config_sources_load(&printer.sources);
    ucs_config_table_walk(fields, table_prefix, ucs_config_print_key, &printer);
    ucs_config_sources_cleanup(&printer.sources);
    ucs_string_buffer_cleanup(&printer.weaker_names);
}
