/* The value of any setting, and the text of ucx.conf. Values go into tables of this target's own,
 * never into those in force, where a name such as the log's would make files. */
#include "fuzz.h"

#include <ucs/config/global_config.h>
#include <ucs/config/parser.h>
#include <uct/cm/cm.h>
#include <uct/components.h>

#include <limits.h>
#include <unistd.h>

static const char *const fuzz_words[] = {"a", "bc", "auto", NULL};

/* The types that clients' tables may use, of which Weft's own use only some. */
typedef union {
    uint64_t words[8];
    void    *pointer;
    double   real;
} fuzz_value_t;

#define FUZZ_FIELD(_index, _name, _default, _type)                  \
    {                                                               \
        _name, _default, "", (_index) * sizeof(fuzz_value_t), _type \
    }

static ucs_config_field_t fuzz_table[] = {
    FUZZ_FIELD(0, "INT", "0", UCS_CONFIG_TYPE_INT),
    FUZZ_FIELD(1, "ULONG", "0", UCS_CONFIG_TYPE_ULONG),
    FUZZ_FIELD(2, "MEMUNITS", "0", UCS_CONFIG_TYPE_MEMUNITS),
    FUZZ_FIELD(3, "TERNARY", "y", UCS_CONFIG_TYPE_TERNARY),
    FUZZ_FIELD(4, "TERNARY_AUTO", "y", UCS_CONFIG_TYPE_TERNARY_AUTO),
    FUZZ_FIELD(5, "ON_OFF", "on", UCS_CONFIG_TYPE_ON_OFF_AUTO),
    FUZZ_FIELD(6, "TIME", "1s", UCS_CONFIG_TYPE_TIME),
    FUZZ_FIELD(7, "TIME_UNITS", "1s", UCS_CONFIG_TYPE_TIME_UNITS),
    FUZZ_FIELD(8, "RANGE", "0", UCS_CONFIG_TYPE_RANGE_SPEC),
    FUZZ_FIELD(9, "ENUM", "a", UCS_CONFIG_TYPE_ENUM(fuzz_words)),
    FUZZ_FIELD(10, "BITMAP", "a", UCS_CONFIG_TYPE_BITMAP(fuzz_words)),
    FUZZ_FIELD(11, "ARRAY", "a", UCS_CONFIG_TYPE_STRING_ARRAY),
    FUZZ_FIELD(12, "ALLOW", "all", UCS_CONFIG_TYPE_ALLOW_LIST),
    {.name = NULL}};

static ucs_config_global_list_entry_t fuzz_entry = {
    .name = "", .prefix = "", .table = fuzz_table, .size = 13 * sizeof(fuzz_value_t)};

static const ucs_config_global_list_entry_t *fuzz_choose_table(fuzz_input_t *input)
{
    const ucs_config_global_list_entry_t *entries[3 + 2 * UCP_MAX_TRANSPORTS] = {
        &fuzz_entry, &ucs_global_config_entry, &ucp_settings_entry};
    unsigned count = 3;

    for (unsigned i = 0; uct_components()[i] != NULL; ++i) {
        entries[count++] = uct_components()[i]->iface_config;
        if (uct_components()[i]->cm_class != NULL) {
            entries[count++] = uct_components()[i]->cm_class->config;
        }
    }
    return entries[fuzz_choose(input, count)];
}

static FILE *fuzz_sink(void)
{
    static FILE *sink;

    sink = (sink != NULL) ? sink : fopen("/dev/null", "w");
    FUZZ_CHECK(sink != NULL);
    return sink;
}

/* A field's name, or a pattern for some. */
static char *fuzz_name(fuzz_input_t *input, const ucs_config_field_t *table)
{
    for (unsigned skip = fuzz_choose(input, 16); (skip > 0) && (table->name != NULL); --skip) {
        ++table;
    }
    return (table->name != NULL) ? strdup(table->name) : fuzz_text(input, fuzz_choose(input, 16));
}

static void fuzz_value(fuzz_input_t *input)
{
    const ucs_config_global_list_entry_t *entry  = fuzz_choose_table(input);
    void                                 *values = calloc(1, entry->size);
    void                                 *copy   = calloc(1, entry->size);
    size_t                                max    = 1 + fuzz_number(input, 1);
    char                                 *name   = fuzz_name(input, entry->table);
    char                                 *text = fuzz_text(input, SIZE_MAX), *shown = malloc(max);

    FUZZ_CHECK(ucs_config_parser_set_default_values(values, entry->table) == UCS_OK);
    if (ucs_config_parser_set_value(values, entry->table, NULL, name, text) == UCS_OK) {
        FUZZ_CHECK(ucs_config_parser_clone_opts(values, copy, entry->table) == UCS_OK);
        ucs_config_parser_get_value(copy, entry->table, name, shown, max);
        ucs_config_parser_print_opts(fuzz_sink(), "", copy, entry->table, entry->prefix, "UCX_",
                                     UCS_CONFIG_PRINT_CONFIG, NULL);
        ucs_config_parser_release_opts(copy, entry->table);
    }

    ucs_config_parser_release_opts(values, entry->table);
    free(shown);
    free(text);
    free(name);
    free(copy);
    free(values);
}

static void fuzz_file(fuzz_input_t *input)
{
    char          path[PATH_MAX];
    ucp_config_t *config;
    FILE         *file;

    snprintf(path, sizeof(path), "%s/ucx.conf", fuzz_folder());
    file = fopen(path, "w");
    FUZZ_CHECK((file != NULL) && (fwrite(input->bytes, 1, input->left, file) == input->left));
    fclose(file);

    setenv("UCX_CONFIG_DIR", fuzz_folder(), 1);
    if (ucp_config_read(NULL, NULL, &config) == UCS_OK) {
        ucp_config_print(config, fuzz_sink(), "", UCS_CONFIG_PRINT_CONFIG);
        ucp_config_release(config);
    }
    unlink(path);
}

void fuzz_settings(fuzz_input_t *input)
{
    (fuzz_choose(input, 4) == 0) ? fuzz_file(input) : fuzz_value(input);
}
