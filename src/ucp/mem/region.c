/* Makes, finds and revokes regions. */
#include "region.h"

#include <ucs/debug/log.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void ucp_region_hold(ucp_region_t *region)
{
    __atomic_fetch_add(&region->refs, 1, __ATOMIC_RELAXED);
}

void ucp_region_release(ucp_region_t *region)
{
    if (__atomic_sub_fetch(&region->refs, 1, __ATOMIC_ACQ_REL) == 0) {
        free(region);
    }
}

/* Sequential consistency, with ucp_region_destroy(): one of the two sees the other's store. */
int ucp_region_enter(ucp_region_t *region)
{
    __atomic_fetch_add(&region->users, 1, __ATOMIC_SEQ_CST);
    if (ucs_unlikely(__atomic_load_n(&region->is_revoked, __ATOMIC_SEQ_CST))) {
        ucp_region_leave(region);
        return 0;
    }
    return 1;
}

void ucp_region_leave(ucp_region_t *region)
{
    __atomic_fetch_sub(&region->users, 1, __ATOMIC_RELEASE);
}

static ucp_region_t *ucp_region_new(ucp_region_table_t *table, const ucp_extent_t *extent,
                                    size_t num_buffers)
{
    ucp_region_t *region = malloc(sizeof(*region) + num_buffers * sizeof(*region->buffers));

    if (region == NULL) {
        return NULL;
    }

    *region =
        (ucp_region_t){.extent = *extent, .table = table, .refs = 1, .num_buffers = num_buffers};
    region->memh.address = (void *)(uintptr_t)extent->address;
    region->memh.length  = extent->length;
    region->memh.access  = ((extent->rights & UCP_REGION_READ) ? UCT_REG_REMOTE_READ : 0) |
                          ((extent->rights & UCP_REGION_WRITE) ? UCT_REG_REMOTE_WRITE : 0);
    return region;
}

/* Under the table's lock. */
static void ucp_region_list(ucp_region_t *region)
{
    const ucp_transport_t *sharer  = region->table->resources->sharer;
    ucp_listing_t          listing = {.key         = region->elem.key,
                                      .address     = region->extent.address,
                                      .length      = region->extent.length,
                                      .memory      = region->extent.address,
                                      .num_buffers = region->num_buffers,
                                      .rights      = region->extent.rights};

    if (region->num_buffers > 0) {
        listing.memory = (region->num_buffers == 1) ? (uintptr_t)region->buffers->buffer
                                                    : (uintptr_t)region->buffers;
    }
    if ((sharer != NULL) && sharer->allows_direct) {
        region->slot = ucp_directory_add(&region->table->directory, &listing);
    }
}

/* Returns whether the key was free. */
static int ucp_region_publish_as(ucp_region_t *region, uint64_t key)
{
    ucp_region_table_t *table = region->table;
    int                 is_free;

    region->elem.key = key;
    pthread_mutex_lock(&table->lock);
    is_free = (ucs_hash_find(&table->regions, key) == NULL);
    if (is_free) {
        ucs_hash_insert(&table->regions, &region->elem);
        ucp_region_list(region);
    }
    pthread_mutex_unlock(&table->lock);
    return is_free;
}

static ucs_status_t ucp_region_publish(ucp_region_t *region, ucp_region_t **region_p)
{
    uint64_t key;

    do {
        ucs_random_bytes(&key, sizeof(key));
    } while (!ucp_region_publish_as(region, key));

    *region_p = region;
    return UCS_OK;
}

ucs_status_t ucp_region_register(ucp_region_table_t *table, const ucp_extent_t *extent,
                                 ucp_region_t **region_p)
{
    ucp_region_t *region = ucp_region_new(table, extent, 0);

    return (region != NULL) ? ucp_region_publish(region, region_p) : UCS_ERR_NO_MEMORY;
}

ucs_status_t ucp_region_register_as(ucp_region_table_t *table, uint64_t key,
                                    const ucp_extent_t *extent, const ucp_dt_iov_t *buffers,
                                    size_t num_buffers, void *owner, ucp_region_t **region_p)
{
    ucp_region_t *region = ucp_region_new(table, extent, num_buffers);

    if (region == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    region->owner = owner;
    memcpy(region->buffers, buffers, num_buffers * sizeof(*buffers));
    if (!ucp_region_publish_as(region, key)) {
        free(region);
        return UCS_ERR_ALREADY_EXISTS;
    }

    *region_p = region;
    return UCS_OK;
}

void *ucp_region_at_buffer(const ucp_region_t *region, uint64_t address, size_t *length_p)
{
    const ucp_dt_iov_t *buffer = region->buffers;
    size_t              offset = address - region->extent.address;

    for (; offset >= buffer->length; ++buffer) {
        offset -= buffer->length;
    }
    *length_p = ucs_min(*length_p, buffer->length - offset);
    return (uint8_t *)buffer->buffer + offset;
}

ucs_status_t ucp_region_sync(ucp_region_t *region, uint64_t address, size_t length)
{
    ucs_status_t status = UCS_OK;
    size_t       piece;

    if (!ucp_region_enter(region)) {
        return UCS_ERR_INVALID_ADDR;
    }

    for (size_t done = 0; (done < length) && (status == UCS_OK); done += piece) {
        uint8_t *start;
        size_t   lead;

        piece = length - done;
        start = ucp_region_at(region, address + done, &piece);
        lead  = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
        if (msync(start - lead, lead + piece, MS_SYNC) != 0) {
            ucs_error("cannot make a peer's write of %zu bytes at %p durable: %s", piece,
                      (void *)start, ucs_sys_strerror(errno));
            status = UCS_ERR_IO_ERROR;
        }
    }
    ucp_region_leave(region);
    return status;
}

static int ucp_region_allocate_shared(ucp_region_t *region)
{
    const ucp_transport_t *sharer = region->table->resources->sharer;
    ucs_status_t           status;

    if (sharer == NULL) {
        return 0;
    }

    status = uct_memh_alloc_segment(&region->memh, sharer->component, sharer->config);
    if (status != UCS_OK) {
        ucs_diag("local peers will reach a region of %" PRIu64 " bytes in software, as shared "
                 "memory could not be had for it: %s",
                 region->extent.length, ucs_status_string(status));
        return 0;
    }

    region->kind = UCP_REGION_SHARED;
    return 1;
}

static int ucp_region_allocate_private(ucp_region_t *region)
{
    void *fixed = region->memh.address;

    region->kind = UCP_REGION_PRIVATE;
    region->memh.address =
        mmap(fixed, region->extent.length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | ((fixed != NULL) ? MAP_FIXED : 0), -1, 0);
    return region->memh.address != MAP_FAILED;
}

ucs_status_t ucp_region_allocate(ucp_region_table_t *table, const ucp_extent_t *extent,
                                 ucp_region_t **region_p)
{
    ucp_region_t *region = ucp_region_new(table, extent, 0);

    if (region == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (!ucp_region_allocate_shared(region) && !ucp_region_allocate_private(region)) {
        ucs_error("cannot allocate a region of %" PRIu64 " bytes: %s", extent->length,
                  ucs_sys_strerror(errno));
        free(region);
        return UCS_ERR_NO_MEMORY;
    }

    region->extent.address = (uintptr_t)region->memh.address;
    return ucp_region_publish(region, region_p);
}

void ucp_region_register_with_adapters(ucp_region_t *region)
{
    const ucp_resources_t *resources = region->table->resources;

    for (unsigned i = 0; i < resources->count; ++i) {
        const ucp_transport_t *transport = resources->list[i].transport;

        uct_memh_register(&region->memh, transport->component, transport->config,
                          resources->list[i].device.dev_name);
    }
}

void ucp_region_count_accesses(ucp_region_table_t *table, const ucp_region_t *region,
                               unsigned rights)
{
    if ((region == NULL) || (region->slot != 0)) {
        pthread_mutex_lock(&table->lock);
        ucp_directory_count(&table->directory, (region != NULL) ? region->slot : 0, rights);
        pthread_mutex_unlock(&table->lock);
    }
}

void ucp_region_end_copies(ucp_region_t *region)
{
    if (region->slot != 0) {
        ucp_directory_revoke(&region->table->directory, region->slot);
    }
}

void ucp_region_destroy(ucp_region_t *region)
{
    ucp_region_table_t *table = region->table;

    ucp_region_end_copies(region);
    pthread_mutex_lock(&table->lock);
    if (region->slot != 0) {
        ucp_directory_remove(&table->directory, region->slot);
    }
    ucs_hash_remove(&table->regions, &region->elem);
    pthread_mutex_unlock(&table->lock);

    __atomic_store_n(&region->is_revoked, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&region->users, __ATOMIC_SEQ_CST) != 0) {
        sched_yield();
    }

    uct_memh_cleanup(&region->memh);
    if (region->kind == UCP_REGION_PRIVATE) {
        munmap(region->memh.address, region->memh.length);
    }
    ucp_region_release(region);
}

ucp_region_t *ucp_region_get(ucp_region_table_t *table, uint64_t key)
{
    ucp_region_t    *region = NULL;
    ucs_hash_elem_t *elem;

    pthread_mutex_lock(&table->lock);
    elem = ucs_hash_find(&table->regions, key);
    if (elem != NULL) {
        region = ucs_container_of(elem, ucp_region_t, elem);
        ucp_region_hold(region);
    }
    pthread_mutex_unlock(&table->lock);
    return region;
}

static UCS_F_NOINLINE ucp_region_t *ucp_region_cache_fill(ucp_region_t      **slot,
                                                          ucp_region_table_t *table, uint64_t key)
{
    ucp_region_t *region = ucp_region_get(table, key);

    if (*slot != NULL) {
        ucp_region_release(*slot);
    }
    *slot = region;
    return region;
}

ucs_status_t ucp_region_find(ucp_region_cache_t *cache, uint64_t key, uint64_t address,
                             uint64_t length, unsigned rights, ucp_region_t **region_p)
{
    ucp_region_t **slot   = &cache->regions[key % UCP_REGION_CACHE_SIZE];
    ucp_region_t  *region = *slot;

    if (ucs_unlikely((region == NULL) || (region->elem.key != key) ||
                     ucs_load_relaxed(&region->is_revoked))) {
        region = ucp_region_cache_fill(slot, cache->table, key);
        if (region == NULL) {
            return UCS_ERR_INVALID_ADDR;
        }
    }

    *region_p = region;
    return ucp_extent_check(&region->extent, address, length, rights);
}

void ucp_region_cache_cleanup(ucp_region_cache_t *cache)
{
    for (unsigned i = 0; i < UCP_REGION_CACHE_SIZE; ++i) {
        if (cache->regions[i] != NULL) {
            ucp_region_release(cache->regions[i]);
        }
    }
}

void ucp_region_table_init(ucp_region_table_t *table, const ucp_resources_t *resources)
{
    table->resources = resources;
    pthread_mutex_init(&table->lock, NULL);
    ucs_hash_init(&table->regions);
    ucp_directory_init(&table->directory);
}

void ucp_region_table_cleanup(ucp_region_table_t *table)
{
    ucs_hash_elem_t *elem;

    ucs_hash_for_each (elem, &table->regions) {
        ucp_region_destroy(ucs_container_of(elem, ucp_region_t, elem));
    }
    ucp_directory_cleanup(&table->directory);
    ucs_hash_cleanup(&table->regions);
    pthread_mutex_destroy(&table->lock);
}
