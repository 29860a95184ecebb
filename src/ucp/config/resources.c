/* Selects a context's resources by UCX_TLS and the lists of devices. */
#include "resources.h"

#include <uct/cm/cm.h>
#include <uct/link/ip.h>
#include <ucs/algorithm/crc.h>
#include <ucs/config/unused.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/debug/log.h>
#include <ucs/sys/netdev.h>

#include <stdlib.h>

static int ucp_is_among(const char *word, const char *const *names)
{
    for (; (names != NULL) && (*names != NULL); ++names) {
        if (strcasecmp(word, *names) == 0) {
            return 1;
        }
    }
    return 0;
}

static int ucp_glob_matches(char *glob, const char *name)
{
    const ucs_config_names_array_t one = {.names = &glob, .count = 1};

    return ucs_config_names_search(&one, name) >= 0;
}

/* A leading backslash asks for the name alone. */
static int ucp_word_names(char *word, const uct_component_t *component)
{
    return (*word == '\\') ? ucp_glob_matches(word + 1, component->name)
                           : (ucp_glob_matches(word, component->name) ||
                              ucp_is_among(word, component->aliases));
}

static int ucp_list_allows(const ucs_config_allow_list_t *list, int is_listed)
{
    return (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ||
           ((list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW) == is_listed);
}

static void ucp_resources_select_transport(const ucs_config_allow_list_t *list,
                                           ucp_transport_t               *transport)
{
    const uct_component_t *component = transport->component;
    int is_named = 0, is_alias = 0, is_twin = 0, is_substitute = 0, is_direct = 0;

    for (unsigned i = 0; (list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) && (i < list->array.count);
         ++i) {
        char *word = list->array.names[i];

        is_named |= ucp_word_names(word, component);
        is_alias |= ucp_is_among(word, component->aliases);
        is_twin |=
            (component->twin == NULL) || ucp_glob_matches(word + (*word == '\\'), component->twin);
        is_substitute |= ucp_is_among(word, component->substitutes);
        is_direct |= ucp_is_among(word, component->direct_names);
    }

    transport->is_enabled    = ucp_list_allows(list, (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW)
                                                         ? (is_named || is_substitute)
                                                         : (is_alias || (is_named && is_twin)));
    transport->allows_direct = ucp_list_allows(list, is_direct);
}

static int ucp_resources_allows_device(const ucp_settings_t         *settings,
                                       const uct_tl_resource_desc_t *device)
{
    const ucs_config_allow_list_t *list =
        (device->dev_type == UCT_DEVICE_TYPE_NET) ? &settings->net_devices : &settings->shm_devices;

    return (device->dev_type == UCT_DEVICE_TYPE_SELF) ||
           ucp_list_allows(list, ucs_config_names_search(&list->array, device->dev_name) >= 0);
}

/* A spare network interface is a device only for those who name it. */
static ucs_status_t ucp_resources_add_spares(const ucp_settings_t    *settings,
                                             const uct_component_t   *component,
                                             uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    const ucs_config_allow_list_t *list = &settings->net_devices;
    uct_tl_resource_desc_t        *devices;
    ucs_netdev_t                  *netdevs;
    unsigned                       count;
    ucs_status_t                   status;

    if (!uct_ip_is_transport(component) || (list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW)) {
        return UCS_OK;
    }

    status = ucs_netdev_list(&netdevs, &count);
    if (status != UCS_OK) {
        return status;
    }

    devices = reallocarray(*devices_p, *count_p + count + 1, sizeof(*devices));
    for (unsigned i = 0; (devices != NULL) && (i < count); ++i) {
        if (netdevs[i].is_spare && (ucs_config_names_search(&list->array, netdevs[i].name) >= 0)) {
            uct_component_describe(component, netdevs[i].name, &devices[(*count_p)++]);
        }
    }
    ucs_netdev_list_free(netdevs, count);
    *devices_p = devices ?: *devices_p;
    return (devices != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/* Also lists in `seen` every resource that there is. */
static ucs_status_t ucp_resources_add(ucp_resources_t *resources, ucp_transport_t *transport,
                                      ucs_string_buffer_t *seen)
{
    const uct_component_t  *component = transport->component;
    uct_tl_resource_desc_t *devices;
    ucp_resource_t         *list;
    unsigned                count;
    ucs_status_t            status = component->query_devices(component, &devices, &count);

    if ((status != UCS_OK) && component->is_addon) {
        ucs_warn("doing without the add-on %s, which cannot list its devices: %s", component->name,
                 ucs_status_string(status));
        return UCS_OK;
    }
    if (status != UCS_OK) {
        return status;
    }

    status = ucp_resources_add_spares(resources->config.settings, component, &devices, &count);
    list   = (status == UCS_OK)
                 ? reallocarray(resources->list, resources->count + count + 1, sizeof(*list))
                 : NULL;
    if (list == NULL) {
        free(devices);
        return status ?: UCS_ERR_NO_MEMORY;
    }

    resources->list = list;
    for (unsigned i = 0; i < count; ++i) {
        ucs_string_buffer_appendf(seen, " %s/%s", devices[i].tl_name, devices[i].dev_name);
        if (transport->is_enabled &&
            ucp_resources_allows_device(resources->config.settings, &devices[i])) {
            list[resources->count++] = (ucp_resource_t){transport, devices[i]};
            if ((component->segment_ops != NULL) && (resources->sharer == NULL)) {
                resources->sharer = transport;
            }
        }
    }
    free(devices);
    return UCS_OK;
}

static int ucp_resources_knows_transport(const ucp_resources_t *resources, char *word)
{
    for (unsigned i = 0; i < resources->config.num_transports; ++i) {
        const uct_component_t *component = resources->config.transports[i].component;

        if (ucp_word_names(word, component) || ucp_is_among(word, component->substitutes) ||
            ucp_is_among(word, component->direct_names)) {
            return 1;
        }
    }
    return 0;
}

static int ucp_resources_has_net_device(const ucp_resources_t *resources, char *word)
{
    int has_network = 0;

    for (unsigned i = 0; i < resources->config.num_transports; ++i) {
        has_network |= resources->config.transports[i].is_enabled &&
                       (resources->config.transports[i].component->dev_type == UCT_DEVICE_TYPE_NET);
    }
    for (unsigned i = 0; i < resources->count; ++i) {
        if (ucp_glob_matches(word, resources->list[i].device.dev_name)) {
            return 1;
        }
    }
    return !has_network; /* then the list does not matter */
}

static int ucp_resources_knows_manager(const ucp_resources_t *resources, char *word)
{
    for (unsigned i = 0; i < resources->config.num_transports; ++i) {
        const uct_cm_class_t *manager = resources->config.transports[i].component->cm_class;

        if ((manager != NULL) && !strcasecmp(word, manager->name)) {
            return 1;
        }
    }
    return !strcasecmp(word, "auto") || !strcmp(word, "*") || ucs_config_is_ucx_manager(word);
}

/* Appends the words that name nothing here, and returns how many. */
static unsigned ucp_resources_list_missing(const ucp_resources_t *resources, const char *variable,
                                           const ucs_config_names_array_t *words,
                                           int (*is_there)(const ucp_resources_t *, char *),
                                           ucs_string_buffer_t *text)
{
    unsigned count = 0;

    for (unsigned i = 0; i < words->count; ++i) {
        if (is_there(resources, words->names[i])) {
            continue;
        }
        if (count++ == 0) {
            ucs_string_buffer_appendf(
                text, "%s%s names ", (ucs_string_buffer_length(text) > 0) ? " and " : "", variable);
        }
        ucs_string_buffer_appendf(text, "%s'%s'", (count > 1) ? ", " : "", words->names[i]);
    }
    return count;
}

static void ucp_resources_list_managers(const ucp_config_t *config, ucs_string_buffer_t *text)
{
    ucs_string_buffer_appendf(text, ", and the managers");
    for (unsigned i = 0; i < config->num_transports; ++i) {
        if (config->transports[i].component->cm_class != NULL) {
            ucs_string_buffer_appendf(text, " %s", config->transports[i].component->cm_class->name);
        }
    }
}

/* One line for all, which the next context with the same settings does not repeat. */
static void ucp_resources_warn_missing(const ucp_resources_t *resources, const char *seen)
{
    static uint32_t       last_line;
    const ucp_settings_t *settings = resources->config.settings;
    ucs_string_buffer_t   text     = UCS_STRING_BUFFER_INITIALIZER;
    unsigned              count    = 0, num_managers;
    uint32_t              line;

    if (settings->transports.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        count += ucp_resources_list_missing(resources, "UCX_TLS", &settings->transports.array,
                                            ucp_resources_knows_transport, &text);
    }
    if (settings->net_devices.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        count +=
            ucp_resources_list_missing(resources, "UCX_NET_DEVICES", &settings->net_devices.array,
                                       ucp_resources_has_net_device, &text);
    }
    num_managers =
        ucp_resources_list_missing(resources, "UCX_SOCKADDR_TLS_PRIORITY", &settings->managers,
                                   ucp_resources_knows_manager, &text);
    count += num_managers;

    ucs_string_buffer_appendf(&text, ", which %s not available; this host has:%s",
                              (count == 1) ? "is" : "are", seen);
    if (num_managers > 0) {
        ucp_resources_list_managers(&resources->config, &text);
    }

    line = ucs_crc32(0, ucs_string_buffer_cstr(&text), ucs_string_buffer_length(&text));
    if ((__atomic_exchange_n(&last_line, line, __ATOMIC_RELAXED) != line) && (count > 0)) {
        ucs_warn("%s", ucs_string_buffer_cstr(&text));
    }
    ucs_string_buffer_cleanup(&text);
}

static ucs_status_t ucp_resources_select(ucp_resources_t *resources)
{
    const ucp_settings_t *settings = resources->config.settings;
    ucs_status_t          status   = UCS_OK;
    ucs_string_buffer_t   seen;

    ucs_string_buffer_init(&seen);
    for (unsigned i = 0; (i < resources->config.num_transports) && (status == UCS_OK); ++i) {
        ucp_resources_select_transport(&settings->transports, &resources->config.transports[i]);
        status = ucp_resources_add(resources, &resources->config.transports[i], &seen);
    }

    if ((status == UCS_OK) && settings->warns_of_missing) {
        ucp_resources_warn_missing(resources, ucs_string_buffer_cstr(&seen));
    }
    if ((status == UCS_OK) && (resources->count == 0)) {
        ucs_error("UCX_TLS and UCX_NET_DEVICES leave nothing to communicate over; allow some of:%s",
                  ucs_string_buffer_cstr(&seen));
        status = UCS_ERR_NO_DEVICE;
    }

    ucs_string_buffer_cleanup(&seen);
    return status;
}

ucs_status_t ucp_resources_init(ucp_resources_t *resources, const ucp_config_t *config)
{
    ucs_status_t status;

    *resources = (ucp_resources_t){0};
    status     = (config != NULL) ? ucp_config_copy(&resources->config, config)
                                  : ucp_config_load(&resources->config, NULL);
    if (status != UCS_OK) {
        return status;
    }

    ucp_config_warn_unused(&resources->config);
    ucs_netdev_freeze();
    status = ucp_resources_select(resources);
    ucs_netdev_thaw();
    if (status != UCS_OK) {
        ucp_resources_cleanup(resources);
    }
    return status;
}

void ucp_resources_cleanup(ucp_resources_t *resources)
{
    free(resources->list);
    ucp_config_cleanup(&resources->config);
}

int ucp_resources_has_device(const ucp_resources_t *resources, const char *name)
{
    for (unsigned i = 0; i < resources->count; ++i) {
        if ((resources->list[i].device.dev_type == UCT_DEVICE_TYPE_NET) &&
            (strcmp(resources->list[i].device.dev_name, name) == 0)) {
            return 1;
        }
    }
    return 0;
}
