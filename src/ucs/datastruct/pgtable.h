/* A set of disjoint address ranges, searched by address. Not thread-safe.
 * Clients embed these structures, so their layouts are ABI. Weft keeps the
 * ranges in a balanced tree on the heap, and never asks for a directory. */
#ifndef UCS_DATASTRUCT_PGTABLE_H
#define UCS_DATASTRUCT_PGTABLE_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_PGT_ADDR_SHIFT      4
#define UCS_PGT_ADDR_ALIGN      (1ul << UCS_PGT_ADDR_SHIFT)
#define UCS_PGT_ADDR_MAX        ((ucs_pgt_addr_t)-1)
#define UCS_PGT_ENTRIES_PER_DIR 16ul
#define UCS_PGT_ENTRY_MIN_ALIGN 4ul

#define UCS_PGT_REGION_FMT          "%p [0x%lx..0x%lx]"
#define UCS_PGT_REGION_ARG(_region) (_region), (_region)->start, (_region)->end

typedef unsigned long      ucs_pgt_addr_t;
typedef struct ucs_pgtable ucs_pgtable_t;

/* From start up to, but without, end; both are multiples of UCS_PGT_ADDR_ALIGN. */
typedef struct ucs_pgt_region {
    ucs_pgt_addr_t start;
    ucs_pgt_addr_t end;
} ucs_pgt_region_t;

typedef struct ucs_pgt_entry {
    ucs_pgt_addr_t value;
} ucs_pgt_entry_t;

typedef struct ucs_pgt_dir {
    ucs_pgt_entry_t entries[UCS_PGT_ENTRIES_PER_DIR];
    unsigned        count;
} ucs_pgt_dir_t;

typedef ucs_pgt_dir_t *(*ucs_pgt_dir_alloc_callback_t)(const ucs_pgtable_t *pgtable);
typedef void (*ucs_pgt_dir_release_callback_t)(const ucs_pgtable_t *pgtable, ucs_pgt_dir_t *dir);
typedef void (*ucs_pgt_search_callback_t)(const ucs_pgtable_t *pgtable, ucs_pgt_region_t *region,
                                          void *arg);

struct ucs_pgtable {
    ucs_pgt_entry_t                root;
    ucs_pgt_addr_t                 base;
    ucs_pgt_addr_t                 mask;
    unsigned                       shift;
    unsigned                       num_regions;
    ucs_pgt_dir_alloc_callback_t   pgd_alloc_cb;
    ucs_pgt_dir_release_callback_t pgd_release_cb;
};

ucs_status_t ucs_pgtable_init(ucs_pgtable_t *pgtable, ucs_pgt_dir_alloc_callback_t alloc_cb,
                              ucs_pgt_dir_release_callback_t release_cb);

/* Regions stay the caller's, here and below. */
void ucs_pgtable_cleanup(ucs_pgtable_t *pgtable);

/* UCS_ERR_INVALID_PARAM: empty or misaligned. UCS_ERR_ALREADY_EXISTS: it overlaps another. */
ucs_status_t ucs_pgtable_insert(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region);

/* UCS_ERR_NO_ELEM: this very region is not in the table. */
ucs_status_t ucs_pgtable_remove(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region);

/* The region that holds address, or NULL. */
ucs_pgt_region_t *ucs_pgtable_lookup(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t address);

/* Calls cb, in address order, for each region that overlaps from..to inclusive. */
void ucs_pgtable_search_range(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t from, ucs_pgt_addr_t to,
                              ucs_pgt_search_callback_t cb, void *arg);

/* Removes each region and then passes it to cb, which may free it. */
void ucs_pgtable_purge(ucs_pgtable_t *pgtable, ucs_pgt_search_callback_t cb, void *arg);

static inline unsigned ucs_pgtable_num_regions(const ucs_pgtable_t *pgtable)
{
    return pgtable->num_regions;
}

END_C_DECLS

#endif
