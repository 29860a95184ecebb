/* What each component offers, found by opening it, whatever UCX_TLS and UCX_NET_DEVICES say. */

#include "info.h"

#include <uct/addon/addon.h>
#include <uct/md/config.h>

#include <stdlib.h>

static UCS_F_PRINTF(2, 3) void info_print_item(const char *label, const char *format, ...)
{
    va_list args;

    printf("# %20s: ", label);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

static void info_print_size(const char *label, size_t size)
{
    char text[32];

    info_print_item(label, "<= %s", ucs_memunits_to_str(size, text, sizeof(text)));
}

static void info_print_capabilities(const uct_iface_attr_t *attr)
{
    printf("#\n#      capabilities:\n");
    info_print_item("bandwidth", "%.0f MB/sec (a fixed estimate)",
                    (attr->bandwidth.dedicated + attr->bandwidth.shared) / 1e6);
    info_print_item("latency", "%.0f nsec (a fixed estimate)", attr->latency.c * 1e9);
    info_print_size("am_short", attr->cap.am.max_short);
    info_print_size("am_bcopy", attr->cap.am.max_bcopy);
    info_print_size("am_zcopy", attr->cap.am.max_zcopy);
    info_print_item("atomics", "%s", (attr->cap.atomic64.fop_flags != 0) ? "32, 64 bit" : "none");
    info_print_item("device address", "%zu bytes", attr->device_addr_len);
    info_print_item("iface address", "%zu bytes", attr->iface_addr_len);
    info_print_item("error handling", "%s",
                    (attr->cap.flags & UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE) ? "peer failure"
                                                                              : "none");
}

static void info_print_failure(ucs_status_t status)
{
    if (status != UCS_OK) {
        printf("#   cannot be opened: %s\n", ucs_status_string(status));
    }
}

static void info_print_device(uct_md_h md, uct_worker_h worker, const uct_iface_config_t *config,
                              const uct_tl_resource_desc_t *device)
{
    const uct_iface_params_t params = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                                     UCT_IFACE_PARAM_FIELD_DEVICE,
                                       .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
                                       .mode.device = {device->tl_name, device->dev_name}};
    uct_iface_attr_t         attr;
    uct_iface_h              iface;
    ucs_status_t             status;

    printf("#\n#      Transport: %s\n#         Device: %s\n#           Type: %s\n", device->tl_name,
           device->dev_name, uct_device_type_names[device->dev_type]);
    status = uct_iface_open(md, worker, &params, config, &iface);
    if (status != UCS_OK) {
        info_print_failure(status);
        return;
    }

    info_check(uct_iface_query(iface, &attr), "query an interface");
    info_print_capabilities(&attr);
    uct_iface_close(iface);
}

static ucs_status_t info_print_domain(uct_component_t *component, uct_worker_h worker)
{
    uct_tl_resource_desc_t *devices;
    unsigned                count;
    ucs_status_t            status;
    uct_md_h                md;
    void                   *config;

    /* A domain and its interfaces have one table. */
    info_check(uct_config_read(component->iface_config, NULL, &config), "read the UCX_ settings");
    printf("#\n# Memory domain: %s\n#     Component: %s\n", component->name, component->name);

    status = uct_md_open(component, component->name, config, &md);
    if (status == UCS_OK) {
        status = uct_md_query_tl_resources(md, &devices, &count);
        if (status == UCS_OK) {
            for (unsigned i = 0; i < count; ++i) {
                info_print_device(md, worker, config, &devices[i]);
            }
            uct_release_tl_resource_list(devices);
        }
        uct_md_close(md);
    }
    uct_config_release(config);
    return status;
}

static ucs_status_t info_print_manager(uct_component_t *component, uct_worker_h worker)
{
    uct_cm_attr_t    attr = {.field_mask = UCT_CM_ATTR_FIELD_MAX_CONN_PRIV};
    uct_cm_config_t *config;
    ucs_status_t     status;
    uct_cm_h         cm;

    info_check(uct_cm_config_read(component, NULL, NULL, &config), "read the UCX_ settings");
    printf("#\n# Connection manager: %s\n", component->name);

    status = uct_cm_open(component, worker, config, &cm);
    if (status == UCS_OK) {
        info_check(uct_cm_query(cm, &attr), "query a connection manager");
        printf("#      max_conn_priv: %zu bytes\n", attr.max_conn_priv);
        uct_cm_close(cm);
    }
    uct_config_release(config);
    return status;
}

void info_print_addons(void)
{
    printf("%s", (uct_addons() != NULL) ? "#\n" : "");
    for (const uct_addon_t *addon = uct_addons(); addon != NULL; addon = addon->next) {
        printf("# Add-on %s (%s): %s%s\n", addon->name, addon->path,
               (addon->state == UCT_ADDON_LOADED) ? "loaded" : "skipped: ", addon->reason);
    }
}

static UCS_F_NORETURN void info_fail_unknown_transport(const char *transport)
{
    ucs_string_buffer_t names = UCS_STRING_BUFFER_INITIALIZER;

    info_print_addons();
    for (uct_component_t *const *component = uct_components(); *component != NULL; ++component) {
        ucs_string_buffer_appendf(&names, " %s", (*component)->name);
    }
    tool_fail("there is no transport '%s' here; choose from:%s", transport,
              ucs_string_buffer_cstr(&names));
}

void info_print_devices(const char *transport)
{
    ucs_async_context_t *async;
    uct_worker_h         worker;

    if ((transport != NULL) && (uct_component_find(transport) == NULL)) {
        info_fail_unknown_transport(transport);
    }

    info_check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async), "start the service thread");
    info_check(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker), "create a worker");
    for (uct_component_t *const *component = uct_components(); *component != NULL; ++component) {
        if ((transport != NULL) && (strcmp(transport, (*component)->name) != 0)) {
            continue;
        }
        info_print_failure(info_print_domain(*component, worker));
        if ((*component)->cm_class != NULL) {
            info_print_failure(info_print_manager(*component, worker));
        }
    }
    uct_worker_destroy(worker);
    ucs_async_context_destroy(async);

    if (transport == NULL) {
        info_print_addons();
    }
}
