/* The API's view of components and their memory domains. Any thread may call it. */
#include "md.h"

#include "config.h"

#include <ucs/debug/log.h>

#include <stdlib.h>

const char *uct_device_type_names[] = {[UCT_DEVICE_TYPE_NET]  = "network",
                                       [UCT_DEVICE_TYPE_SHM]  = "intra-node",
                                       [UCT_DEVICE_TYPE_ACC]  = "accelerator",
                                       [UCT_DEVICE_TYPE_SELF] = "loopback",
                                       [UCT_DEVICE_TYPE_LAST] = NULL};

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr)
{
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_NAME) {
        ucs_strncpy_zero(attr->name, component->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT) {
        attr->md_resource_count = 1;
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES) {
        ucs_strncpy_zero(attr->md_resources[0].md_name, component->name, UCT_MD_NAME_MAX);
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_FLAGS) {
        attr->flags = ((component->cm_class != NULL) ? UCT_COMPONENT_FLAG_CM : 0) |
                      ((component->segment_ops != NULL) ? UCT_COMPONENT_FLAG_RKEY_PTR : 0);
    }
    return UCS_OK;
}

ucs_status_t uct_md_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_md_config_t **config_p)
{
    return uct_config_read(component->iface_config, env_prefix, (void **)config_p);
}

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p)
{
    ucs_status_t status;
    uct_md_h     md;

    if (strcmp(md_name, component->name) != 0) {
        ucs_error("component %s has no memory domain '%s'; its only one is '%s'", component->name,
                  md_name, component->name);
        return UCS_ERR_NO_DEVICE;
    }
    if (!uct_config_is_of(config, component->iface_config)) {
        ucs_error("memory domain %s needs a config from uct_md_config_read() on its own component",
                  md_name);
        return UCS_ERR_INVALID_PARAM;
    }

    md = calloc(1, sizeof(*md));
    if (md == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_config_clone(config, &md->config);
    if (status != UCS_OK) {
        free(md);
        return status;
    }

    md->component = component;
    *md_p         = md;
    return UCS_OK;
}

void uct_md_close(uct_md_h md)
{
    uct_config_release(md->config);
    free(md);
}

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *attr)
{
    memset(attr, 0, sizeof(*attr));
    memset(&attr->local_cpus, 0xff, sizeof(attr->local_cpus));
    ucs_strncpy_zero(attr->component_name, md->component->name, sizeof(attr->component_name));
    attr->cap.flags            = UCT_MD_FLAG_REG;
    attr->cap.max_reg          = SIZE_MAX;
    attr->cap.reg_mem_types    = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    attr->cap.access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);

    if (md->component->segment_ops != NULL) {
        attr->cap.flags |=
            UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_FIXED | UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_RKEY_PTR;
        attr->cap.max_alloc       = PTRDIFF_MAX;
        attr->cap.alloc_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
        attr->rkey_packed_size    = UCT_RKEY_SIZE;
    }
    return UCS_OK;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                                       unsigned *num_resources_p)
{
    return md->component->query_devices(md->component, resources_p, num_resources_p);
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources)
{
    free(resources);
}

static ucs_status_t uct_md_check_transport(uct_md_h md, const char *tl_name)
{
    if ((tl_name == NULL) || (strcmp(tl_name, md->component->name) != 0)) {
        ucs_error("memory domain %s has no transport '%s'; its only one is '%s'",
                  md->component->name, (tl_name != NULL) ? tl_name : "", md->component->name);
        return UCS_ERR_NO_DEVICE;
    }
    return UCS_OK;
}

ucs_status_t uct_md_check_resource(uct_md_h md, const char *tl_name, const char *dev_name)
{
    uct_tl_resource_desc_t *devices;
    unsigned                count, i;
    ucs_status_t            status;

    status = uct_md_check_transport(md, tl_name);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_md_query_tl_resources(md, &devices, &count);
    if (status != UCS_OK) {
        return status;
    }

    status = UCS_ERR_NO_DEVICE;
    for (i = 0; (i < count) && (dev_name != NULL); ++i) {
        if (strcmp(devices[i].dev_name, dev_name) == 0) {
            status = UCS_OK;
        }
    }
    free(devices);

    if (status != UCS_OK) {
        ucs_error("transport %s has no device '%s'; use one that uct_md_query_tl_resources() lists",
                  tl_name, (dev_name != NULL) ? dev_name : "");
    }
    return status;
}

ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename, uct_iface_config_t **config_p)
{
    ucs_status_t status = uct_md_check_transport(md, tl_name);

    if (status != UCS_OK) {
        return status;
    }
    return uct_config_read(md->component->iface_config, env_prefix, (void **)config_p);
}

ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memh_p)
{
    uct_memh_t *memh;

    if ((address == NULL) && (length > 0)) {
        ucs_log((flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_ERROR,
                "memory domain %s cannot register %zu bytes at a null address", md->component->name,
                length);
        return UCS_ERR_INVALID_PARAM;
    }

    /* No operation of UCT's needs a device to reach the memory, so none is asked to register it. */
    memh = malloc(sizeof(*memh));
    if (memh == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *memh   = (uct_memh_t){.md = md, .address = address, .length = length};
    *memh_p = memh;
    return UCS_OK;
}

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh)
{
    /* Compared as bytes, since a wrong pointer may have any alignment. */
    if ((memh == NULL) || (memcmp(memh, &md, sizeof(uct_md_h)) != 0)) {
        ucs_error("handle %p is not from uct_md_mem_reg() on memory domain %s; release allocated "
                  "memory with uct_mem_free()",
                  memh, md->component->name);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_memh_cleanup(memh);
    free(memh);
    return UCS_OK;
}

/* No domain advertises the rest. */

ucs_status_t uct_md_mem_advise(uct_md_h md, uct_mem_h memh, void *addr, size_t length,
                               uct_mem_advice_t advice)
{
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_md_mem_query(uct_md_h md, const void *address, size_t length,
                              uct_md_mem_attr_t *mem_attr)
{
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_md_detect_memory_type(uct_md_h md, const void *addr, size_t length,
                                       ucs_memory_type_t *mem_type_p)
{
    return UCS_ERR_UNSUPPORTED;
}

int uct_md_is_sockaddr_accessible(uct_md_h md, const ucs_sock_addr_t *sockaddr,
                                  uct_sockaddr_accessibility_t mode)
{
    return 0;
}
