/* The settings of the engine, of every component and of the process: as they are now, and as the
 * reference page that is made from their tables. */

#include "info.h"

#include <ucp/config/settings.h>
#include <uct/addon/addon.h>
#include <uct/md/config.h>
#include <ucs/config/global_config.h>
#include <ucs/config/table.h>
#include <ucs/config/unused.h>

#include <dlfcn.h>
#include <stdlib.h>

enum { INFO_MAX_TABLES = 128 };

typedef struct {
    ucs_config_global_list_entry_t *entries[INFO_MAX_TABLES + 1]; /* ends with NULL */
    unsigned                        count;
} info_tables_t;

static void info_tables_add(info_tables_t *tables, ucs_config_global_list_entry_t *entry)
{
    if ((entry == NULL) || (entry->table == NULL) || (entry->table->name == NULL)) {
        return;
    }
    for (unsigned i = 0; i < tables->count; ++i) {
        if (tables->entries[i] == entry) {
            return;
        }
    }
    if (tables->count == INFO_MAX_TABLES) {
        tool_fail("there are over %d tables of settings; remove some add-ons", INFO_MAX_TABLES);
    }
    tables->entries[tables->count++] = entry;
}

static void info_tables_add_component(info_tables_t *tables, const uct_component_t *component)
{
    info_tables_add(tables, component->iface_config);
    if (component->cm_class != NULL) {
        info_tables_add(tables, component->cm_class->config);
    }
}

/* The library does not even load an add-on whose device files are missing. */
static void info_tables_add_idle(info_tables_t *tables, const uct_addon_t *addon)
{
    void             *file       = dlopen(addon->path, RTLD_NOW | RTLD_LOCAL);
    uct_component_t **components = (file != NULL) ? dlsym(file, "uct_addon_components") : NULL;

    if (components == NULL) {
        fprintf(stderr, "%s: leaving out the settings of %s: %s\n", tool_name, addon->name,
                dlerror());
        return;
    }
    for (; *components != NULL; ++components) {
        info_tables_add_component(tables, *components);
    }
}

static info_tables_t info_tables_list(int with_idle_addons)
{
    info_tables_t tables = {0};

    info_tables_add(&tables, &ucp_settings_entry);
    info_tables_add(&tables, &ucs_global_config_entry);
    for (uct_component_t *const *component = uct_components(); *component != NULL; ++component) {
        info_tables_add_component(&tables, *component);
    }
    for (const uct_addon_t *addon = uct_addons(); addon != NULL; addon = addon->next) {
        if (with_idle_addons && (addon->state == UCT_ADDON_NO_DEVICE)) {
            info_tables_add_idle(&tables, addon);
        }
    }
    return tables;
}

void info_print_settings(unsigned flags, const char *filter)
{
    const info_tables_t tables = info_tables_list(flags & UCS_CONFIG_PRINT_HIDDEN);

    for (unsigned i = 0; i < tables.count; ++i) {
        ucs_config_global_list_entry_t *entry = tables.entries[i];
        void                           *values;

        info_check(uct_config_read(entry, NULL, &values), "read the UCX_ settings");
        ucs_config_parser_print_opts(stdout, entry->name, values, entry->table, entry->prefix,
                                     UCS_DEFAULT_ENV_PREFIX, flags, filter);
        uct_config_release(values);
    }
    ucs_config_warn_unused(NULL, (const ucs_config_global_list_entry_t *const *)tables.entries);
}

static void info_print_cell(const char *text)
{
    putchar(' ');
    for (; *text != '\0'; ++text) {
        if (strchr("|*<", *text) != NULL) {
            putchar('\\');
        }
        putchar((*text == '\n') ? ' ' : *text);
    }
    printf(" |");
}

typedef struct {
    void               *defaults;     /* the table's struct */
    ucs_string_buffer_t weaker_names; /* of the field being visited */
} info_page_t;

static ucs_status_t info_print_row(const ucs_config_key_t *key, void *arg)
{
    info_page_t               *page                      = arg;
    const ucs_config_parser_t *type                      = &key->field->parser;
    char                       text[UCS_CONFIG_TEXT_MAX] = "";

    if (!ucs_config_field_owns_member(key->field)) {
        return UCS_OK;
    }
    if (!key->is_strongest) {
        ucs_string_buffer_appendf(&page->weaker_names, ", also `UCX_%s`", key->name);
        return UCS_OK;
    }

    printf("| `UCX_%s`%s |", key->name, ucs_string_buffer_cstr(&page->weaker_names));
    ucs_string_buffer_reset(&page->weaker_names);

    type->write(text, sizeof(text) - 1, UCS_PTR_BYTE_OFFSET(page->defaults, key->offset),
                type->arg);
    printf((*text != '\0') ? " `%s` |" : " Empty%s |", text);
    info_print_cell(key->field->doc ?: "");
    type->help(text, sizeof(text) - 1, type->arg);
    info_print_cell(text);
    putchar('\n');
    return UCS_OK;
}

void info_print_reference(void)
{
    const info_tables_t tables = info_tables_list(1);

    printf("# Settings\n\n"
           "`weft info --markdown` writes this page from the library's tables, so edit those.\n"
           "[configuration.md](configuration.md) says where settings are made, and how.\n");
    for (unsigned i = 0; i < tables.count; ++i) {
        const ucs_config_global_list_entry_t *entry = tables.entries[i];
        info_page_t                           page  = {.defaults = tool_alloc(entry->size)};

        info_check(ucs_config_parser_set_default_values(page.defaults, entry->table),
                   "read the defaults");
        printf("\n## %s\n\n| Variable | Default | Meaning | Values |\n|---|---|---|---|\n",
               entry->name);
        ucs_config_table_walk(entry->table, entry->prefix, info_print_row, &page);
        ucs_config_parser_release_opts(page.defaults, entry->table);
        ucs_string_buffer_cleanup(&page.weaker_names);
        free(page.defaults);
    }
}
