/* The list of transports. It is made once, on first use, and then never changes. */
#include "components.h"

#include <uct/cm/cm.h>

#include <pthread.h>
#include <stdlib.h>

extern uct_component_t uct_self_component, uct_shm_component, uct_tcp_component, uct_udp_component;

static uct_component_t *uct_component_list[UCT_COMPONENTS_MAX + 1] = {
    &uct_self_component, &uct_shm_component, &uct_tcp_component, &uct_udp_component};

static int uct_component_name_is_valid(const char *name)
{
    size_t length = (name != NULL) ? strlen(name) : 0;

    return (length > 0) && (length < UCT_TL_NAME_MAX) && (strcmp(name, "all") != 0) &&
           (strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == length);
}

/* One bad default would fail every context, as each reads all tables. */
static int uct_component_config_is_valid(const ucs_config_global_list_entry_t *entry)
{
    void *values = ((entry != NULL) && (entry->table != NULL)) ? calloc(1, entry->size + 1) : NULL;
    int   is_valid =
        (values != NULL) && (ucs_config_parser_set_default_values(values, entry->table) == UCS_OK);

    if (is_valid) {
        ucs_config_parser_release_opts(values, entry->table);
    }
    free(values);
    return is_valid;
}

const char *uct_component_check(const uct_component_t *component)
{
    unsigned count = 0;

    if (!uct_component_name_is_valid(component->name)) {
        return "a transport's name must be 1 to 9 small letters, digits or underscores";
    }
    if (component->query_devices == NULL) {
        return "its component has no query_devices";
    }
    if (!uct_component_config_is_valid(component->iface_config) ||
        ((component->cm_class != NULL) &&
         !uct_component_config_is_valid(component->cm_class->config))) {
        return "a table of its settings is missing, or has a default that is not valid";
    }

    for (; uct_component_list[count] != NULL; ++count) {
        if (strcmp(uct_component_list[count]->name, component->name) == 0) {
            return "a transport of the same name is loaded already; rename or remove one";
        }
        if ((component->wire_id != 0) && (component->wire_id != UCT_WIRE_ID_NAMED) &&
            (component->wire_id == uct_component_list[count]->wire_id)) {
            return "its wire_id is taken; leave that member out";
        }
    }
    return (count < UCT_COMPONENTS_MAX) ? NULL : "there are 16 transports already; remove one";
}

void uct_components_add(uct_component_t *component)
{
    if (component->wire_id == 0) {
        component->wire_id = UCT_WIRE_ID_NAMED;
    }

    for (unsigned i = 0; i < UCT_COMPONENTS_MAX; ++i) {
        if (uct_component_list[i] == NULL) {
            uct_component_list[i] = component;
            break;
        }
    }
}

__attribute__((weak)) void uct_components_extend(void)
{
}

uct_component_t *const *uct_components(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_components_extend);
    return uct_component_list;
}

const uct_component_t *uct_component_find(const char *name)
{
    uct_component_t *const *component = uct_components();

    while ((*component != NULL) && (strcmp((*component)->name, name) != 0)) {
        ++component;
    }
    return *component;
}

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    unsigned count = 0;

    while (uct_components()[count] != NULL) {
        ++count;
    }

    *components_p = calloc(count + 1, sizeof(uct_component_h));
    if (*components_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    memcpy(*components_p, uct_components(), count * sizeof(uct_component_h));
    *num_components_p = count;
    return UCS_OK;
}

void uct_release_component_list(uct_component_h *components)
{
    free(components);
}
