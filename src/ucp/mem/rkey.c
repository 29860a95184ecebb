/* Packs and unpacks remote keys. A packed key comes with no length, so its first bytes say whether
 * it is one at all, and a checksum ends it. */
#include "rkey.h"

#include <uct/md/peer.h>
#include <ucs/algorithm/crc.h>
#include <ucs/debug/log.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

/* Offsets. A shared region's segment key, and then any adapter keys, come before the checksum. */
enum {
    UCP_RKEY_MAGIC     = 0,
    UCP_RKEY_RIGHTS    = 2, /* in the low 4 bits, below the number of adapter keys */
    UCP_RKEY_COMPONENT = 3, /* of the segment, plus 1; or 0 */
    UCP_RKEY_OWNER     = 4,
    UCP_RKEY_KEY       = 12,
    UCP_RKEY_ADDRESS   = 20,
    UCP_RKEY_LENGTH    = 28,
    UCP_RKEY_SEGMENT   = 36,
    UCP_RKEY_CRC_SIZE  = 4
};

static const uint8_t ucp_rkey_magic[] = {0xb7, UCT_WIRE_VERSION};

UCS_STATIC_ASSERT(UCP_RKEY_SEGMENT + UCT_SEGMENT_KEY_SIZE +
                      UCT_MEMH_MAX_DOMAINS * UCP_RKEY_ADAPTER_KEY_SIZE + UCP_RKEY_CRC_SIZE ==
                  UCP_RKEY_MAX_SIZE)

static unsigned ucp_rkey_num_adapter_keys(const uint8_t *bytes)
{
    return ucs_min(bytes[UCP_RKEY_RIGHTS] >> 4, (int)UCT_MEMH_MAX_DOMAINS);
}

static size_t ucp_rkey_adapter_key_offset(const uint8_t *bytes, size_t index)
{
    return UCP_RKEY_SEGMENT + ((bytes[UCP_RKEY_COMPONENT] != 0) ? UCT_SEGMENT_KEY_SIZE : 0) +
           index * UCP_RKEY_ADAPTER_KEY_SIZE;
}

static size_t ucp_rkey_body_size(const uint8_t *bytes)
{
    return ucp_rkey_adapter_key_offset(bytes, ucp_rkey_num_adapter_keys(bytes));
}

static void ucp_rkey_write_adapter_keys(const uct_memh_t *memh, uint8_t *bytes)
{
    const uct_registration_t *registration;
    unsigned                  count = 0;

    while ((count < UCT_MEMH_MAX_DOMAINS) &&
           ((registration = ucs_load_acquire(&memh->registrations[count])) != NULL)) {
        uint8_t *entry = bytes + ucp_rkey_adapter_key_offset(bytes, count++);

        ucs_store_le32(entry, registration->remote_key);
        ucs_store_le16(entry + sizeof(uint32_t), registration->domain->id);
    }
    bytes[UCP_RKEY_RIGHTS] |= count << 4;
}

static void ucp_rkey_read_adapter_keys(const uint8_t *bytes, ucp_rkey_t *rkey)
{
    for (size_t i = 0; i < ucp_rkey_num_adapter_keys(bytes); ++i) {
        const uint8_t *entry = bytes + ucp_rkey_adapter_key_offset(bytes, i);

        /* A link that makes no accesses has the domain 0. */
        rkey->adapter_keys[rkey->num_adapter_keys].key    = ucs_load_le32(entry);
        rkey->adapter_keys[rkey->num_adapter_keys].domain = ucs_load_le16(entry + sizeof(uint32_t));
        rkey->num_adapter_keys += (rkey->adapter_keys[rkey->num_adapter_keys].domain != 0);
    }
}

size_t ucp_rkey_write(ucp_region_t *region, uint8_t bytes[UCP_RKEY_MAX_SIZE])
{
    size_t size;

    memcpy(bytes + UCP_RKEY_MAGIC, ucp_rkey_magic, sizeof(ucp_rkey_magic));
    bytes[UCP_RKEY_RIGHTS]    = region->extent.rights;
    bytes[UCP_RKEY_COMPONENT] = 0;
    ucs_store_le64(bytes + UCP_RKEY_OWNER, ucs_sys_process_id());
    ucs_store_le64(bytes + UCP_RKEY_KEY, region->elem.key);
    ucs_store_le64(bytes + UCP_RKEY_ADDRESS, region->extent.address);
    ucs_store_le64(bytes + UCP_RKEY_LENGTH, region->extent.length);

    if (region->kind == UCP_REGION_SHARED) {
        const uct_component_t *component = region->table->resources->sharer->component;

        bytes[UCP_RKEY_COMPONENT] = component->wire_id + 1;
        component->segment_ops->pack(region->memh.segment, bytes + UCP_RKEY_SEGMENT);
    }

    ucp_region_register_with_adapters(region);
    ucp_rkey_write_adapter_keys(&region->memh, bytes);
    size = ucp_rkey_body_size(bytes);
    ucs_store_le32(bytes + size, ucs_crc32(0, bytes, size));
    return size + UCP_RKEY_CRC_SIZE;
}

ucs_status_t ucp_rkey_map(const ucp_resources_t *resources, const uint8_t *bytes, ucp_rkey_t *rkey)
{
    const ucp_transport_t *sharer = resources->sharer;
    uct_segment_t          mapping;
    ucs_status_t           status;

    if ((sharer == NULL) || (bytes[UCP_RKEY_COMPONENT] != sharer->component->wire_id + 1)) {
        return UCS_OK;
    }

    rkey->segment_ops = sharer->component->segment_ops;
    status = rkey->segment_ops->attach(sharer->config, bytes + UCP_RKEY_SEGMENT, &mapping);
    if ((status == UCS_OK) && (mapping.length < rkey->extent.length)) {
        rkey->segment_ops->detach(&mapping);
    } else if (status == UCS_OK) {
        rkey->mapping = mapping;
    }
    return status;
}

int ucp_rkey_read(const uint8_t *bytes, ucp_rkey_t *rkey, uint64_t *owner_p)
{
    if ((bytes[0] != ucp_rkey_magic[0]) || (bytes[1] != ucp_rkey_magic[1]) ||
        (ucs_load_le32(bytes + ucp_rkey_body_size(bytes)) !=
         ucs_crc32(0, bytes, ucp_rkey_body_size(bytes)))) {
        return 0;
    }

    *owner_p = ucs_load_le64(bytes + UCP_RKEY_OWNER);
    *rkey    = (ucp_rkey_t){.key    = ucs_load_le64(bytes + UCP_RKEY_KEY),
                            .extent = {.address = ucs_load_le64(bytes + UCP_RKEY_ADDRESS),
                                       .length  = ucs_load_le64(bytes + UCP_RKEY_LENGTH),
                                       .rights  = bytes[UCP_RKEY_RIGHTS] & 0xf}};
    ucp_rkey_read_adapter_keys(bytes, rkey);
    return 1;
}

void ucp_rkey_cleanup(ucp_rkey_t *rkey)
{
    if (rkey->mapping.address != NULL) {
        rkey->segment_ops->detach(&rkey->mapping);
    }
    if (rkey->own != NULL) {
        ucp_region_release(rkey->own);
    }
}
