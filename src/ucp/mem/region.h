/* Regions: the memory that peers may access, found by key and checked for bounds and rights.
 *
 * The table belongs to a context and has a lock. Each worker keeps a cache of it, so the data path
 * takes that lock only on a miss. */
#ifndef UCP_REGION_H
#define UCP_REGION_H

#include "directory.h"

#include <ucp/config/resources.h>
#include <uct/md/registration.h>
#include <ucs/datastruct/hash.h>

#include <pthread.h>

BEGIN_C_DECLS

enum { UCP_REGION_READ = UCS_BIT(0), UCP_REGION_WRITE = UCS_BIT(1) };
enum { UCP_REGION_CACHE_SIZE = 64 };

typedef enum { UCP_REGION_BORROWED, UCP_REGION_PRIVATE, UCP_REGION_SHARED } ucp_region_kind_t;

/* Bounds and rights: all that an initiator needs in order to check an access itself. */
typedef struct {
    uint64_t address;
    uint64_t length;
    unsigned rights;
} ucp_extent_t;

typedef struct {
    const ucp_resources_t *resources;
    pthread_mutex_t        lock;
    ucs_hash_t             regions;
    ucp_directory_t        directory; /* of them, for local peers */
} ucp_region_table_t;

struct ucp_mem {
    ucs_hash_elem_t     elem; /* by key */
    ucp_extent_t        extent;
    ucp_region_table_t *table;
    ucp_region_kind_t   kind;
    unsigned            refs;  /* keep this record, but not the memory */
    unsigned            users; /* threads that are touching the memory */
    int                 is_revoked;
    uint32_t            slot;  /* in the directory, or 0 */
    void               *owner; /* the front end's */
    uct_memh_t          memh;  /* its segment, if shared, and its registrations */

    /* The memory that the extent's addresses stand for, in order; with none, they are pointers. */
    size_t       num_buffers;
    ucp_dt_iov_t buffers[];
};

typedef struct {
    ucp_region_table_t *table;
    ucp_region_t       *regions[UCP_REGION_CACHE_SIZE];
} ucp_region_cache_t;

static inline ucs_status_t ucp_extent_check(const ucp_extent_t *extent, uint64_t address,
                                            uint64_t length, unsigned rights)
{
    uint64_t offset = address - extent->address;

    if (ucs_unlikely((offset > extent->length) || (length > extent->length - offset))) {
        return UCS_ERR_OUT_OF_RANGE;
    }
    return ucs_likely((extent->rights & rights) == rights) ? UCS_OK : UCS_ERR_REJECTED;
}

void ucp_region_table_init(ucp_region_table_t *table, const ucp_resources_t *resources);

/* Destroys the regions that are left. */
void ucp_region_table_cleanup(ucp_region_table_t *table);

ucs_status_t ucp_region_register(ucp_region_table_t *table, const ucp_extent_t *extent,
                                 ucp_region_t **region_p);

/* Registers a region under a key of the caller's choice, for buffers that peers address as one run
 * from the extent's address on. UCS_ERR_ALREADY_EXISTS: the key is in use. */
ucs_status_t ucp_region_register_as(ucp_region_table_t *table, uint64_t key,
                                    const ucp_extent_t *extent, const ucp_dt_iov_t *buffers,
                                    size_t num_buffers, void *owner, ucp_region_t **region_p);

/* The extent's address is where the memory must be, or 0 for anywhere. */
ucs_status_t ucp_region_allocate(ucp_region_table_t *table, const ucp_extent_t *extent,
                                 ucp_region_t **region_p);

/* Registers the region with each of the context's adapters that does not have it yet. Only for a
 * region whose addresses are pointers. */
void ucp_region_register_with_adapters(ucp_region_t *region);

/* The owner counts the accesses that need these rights, so local peers must leave them to its
 * progress: those to one region or, with NULL, to all. There is no way back. */
void ucp_region_count_accesses(ucp_region_table_t *table, const ucp_region_t *region,
                               unsigned rights);

/* Ends local peers' direct copies, and waits for a put that is under way, even if its initiator is
 * stopped. Destroying the region does so too; a caller that needs a lock for that calls this first.
 */
void ucp_region_end_copies(ucp_region_t *region);

/* On return no peer's access that goes over a link, and no direct copy, changes the memory. */
void ucp_region_destroy(ucp_region_t *region);

/* The region with that key, held; or NULL. */
ucp_region_t *ucp_region_get(ucp_region_table_t *table, uint64_t key);

/* Checks a peer's access. The region stays valid until the worker's next look-up.
 * UCS_ERR_INVALID_ADDR: no region has that key. */
ucs_status_t ucp_region_find(ucp_region_cache_t *cache, uint64_t key, uint64_t address,
                             uint64_t length, unsigned rights, ucp_region_t **region_p);

void ucp_region_cache_cleanup(ucp_region_cache_t *cache);

void *ucp_region_at_buffer(const ucp_region_t *region, uint64_t address, size_t *length_p);

/* The memory at the start of a checked stretch, whose length it cuts to what is contiguous. */
static inline void *ucp_region_at(const ucp_region_t *region, uint64_t address, size_t *length_p)
{
    return (region->num_buffers == 0) ? (void *)(uintptr_t)address
                                      : ucp_region_at_buffer(region, address, length_p);
}

/* Writes a checked stretch to the files that are mapped there, and waits for them. */
ucs_status_t ucp_region_sync(ucp_region_t *region, uint64_t address, size_t length);

void ucp_region_hold(ucp_region_t *region);
void ucp_region_release(ucp_region_t *region);

/* Brackets each touch of the memory. Returns 0, and needs no leave, if the region is gone. */
int  ucp_region_enter(ucp_region_t *region);
void ucp_region_leave(ucp_region_t *region);

END_C_DECLS

#endif
