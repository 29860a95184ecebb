/* Remote keys, whose one use is to map a segment that a peer has allocated. A component without
 * segments has keys of no bytes. Any thread may call these. */
#include "config.h"
#include "md.h"
#include "peer.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>

#include <stdlib.h>

/* The handle of a bundle, which is NULL where there is nothing to map. */
typedef struct {
    uct_segment_t mapping;
    uint64_t      remote_address;
} uct_rkey_mapping_t;

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *rkey_buffer)
{
    const uct_memh_t *handle = memh;
    uint8_t          *key    = rkey_buffer;

    if (handle == NULL) {
        ucs_error("memory domain %s cannot pack a null handle; register or allocate the memory",
                  md->component->name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (md->component->segment_ops == NULL) {
        return UCS_OK;
    }

    memset(key, 0, UCT_RKEY_SIZE);
    key[UCT_RKEY_VERSION]   = UCT_WIRE_VERSION;
    key[UCT_RKEY_COMPONENT] = md->component->wire_id;
    if (handle->segment != NULL) {
        ucs_store_le64(key + UCT_RKEY_ADDRESS, (uintptr_t)handle->address);
        handle->segment_ops->pack(handle->segment, key + UCT_RKEY_SEGMENT);
    }
    return UCS_OK;
}

static ucs_status_t uct_rkey_attach(uct_component_h component, const uint8_t *key,
                                    uct_segment_t *mapping)
{
    ucs_status_t status;
    void        *config;

    /* The API unpacks with no domain, so only the environment can say where peers are found. */
    status = uct_config_read(component->iface_config, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = component->segment_ops->attach(config, key, mapping);
    uct_config_release(config);
    return status;
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *rkey_buffer,
                             uct_rkey_bundle_t *bundle)
{
    const uint8_t      *key = rkey_buffer;
    uct_rkey_mapping_t *rkey;
    ucs_status_t        status;

    *bundle = (uct_rkey_bundle_t){.type = component};
    if (component->segment_ops == NULL) {
        return UCS_OK;
    }

    if ((key[UCT_RKEY_VERSION] != UCT_WIRE_VERSION) ||
        (key[UCT_RKEY_COMPONENT] != component->wire_id)) {
        ucs_error("a remote key is damaged, or was not packed by component %s of this version of "
                  "Weft; use the same library and component on both sides",
                  component->name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (ucs_load_le64(key + UCT_RKEY_ADDRESS) == 0) {
        return UCS_OK;
    }

    rkey = malloc(sizeof(*rkey));
    if (rkey == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_rkey_attach(component, key + UCT_RKEY_SEGMENT, &rkey->mapping);
    if (status != UCS_OK) {
        free(rkey);
        return status;
    }

    rkey->remote_address = ucs_load_le64(key + UCT_RKEY_ADDRESS);
    bundle->handle       = rkey;
    bundle->rkey         = (uintptr_t)rkey;
    return UCS_OK;
}

ucs_status_t uct_rkey_ptr(uct_component_h component, uct_rkey_bundle_t *bundle,
                          uint64_t remote_addr, void **addr_p)
{
    const uct_rkey_mapping_t *rkey = bundle->handle;

    if (rkey == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }
    if ((remote_addr - rkey->remote_address) >= rkey->mapping.length) {
        return UCS_ERR_INVALID_ADDR;
    }

    *addr_p = UCS_PTR_BYTE_OFFSET(rkey->mapping.address, remote_addr - rkey->remote_address);
    return UCS_OK;
}

ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *bundle)
{
    uct_rkey_mapping_t *rkey = bundle->handle;

    if (rkey != NULL) {
        component->segment_ops->detach(&rkey->mapping);
        free(rkey);
    }
    return UCS_OK;
}
