/* The page table, as a tsearch(3) tree in which overlapping ranges compare equal. */
#include <ucs/datastruct/pgtable.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <search.h>

static int ucs_pgtable_compare(const void *left, const void *right)
{
    const ucs_pgt_region_t *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

/* The overlapping region nearest the root, or NULL. */
static ucs_pgt_region_t *ucs_pgtable_find(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t start,
                                          ucs_pgt_addr_t end)
{
    ucs_pgt_region_t   range = {start, end};
    void              *root  = (void *)pgtable->root.value;
    ucs_pgt_region_t **node  = (start < end) ? tfind(&range, &root, ucs_pgtable_compare) : NULL;

    return (node != NULL) ? *node : NULL;
}

ucs_status_t ucs_pgtable_init(ucs_pgtable_t *pgtable, ucs_pgt_dir_alloc_callback_t alloc_cb,
                              ucs_pgt_dir_release_callback_t release_cb)
{
    *pgtable = (ucs_pgtable_t){.pgd_alloc_cb = alloc_cb, .pgd_release_cb = release_cb};
    return UCS_OK;
}

void ucs_pgtable_cleanup(ucs_pgtable_t *pgtable)
{
    if (pgtable->num_regions != 0) {
        ucs_warn("page table %p was destroyed with %u region(s) in it", pgtable,
                 pgtable->num_regions);
        ucs_pgtable_purge(pgtable, NULL, NULL);
    }
}

ucs_status_t ucs_pgtable_insert(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region)
{
    void *root = (void *)pgtable->root.value;

    if ((region->start >= region->end) ||
        (((region->start | region->end) % UCS_PGT_ADDR_ALIGN) != 0)) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (ucs_pgtable_find(pgtable, region->start, region->end) != NULL) {
        return UCS_ERR_ALREADY_EXISTS;
    }

    /* Even a failed insertion may rotate the root. */
    void *node = tsearch(region, &root, ucs_pgtable_compare);

    pgtable->root.value = (ucs_pgt_addr_t)root;
    if (node == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ++pgtable->num_regions;
    return UCS_OK;
}

ucs_status_t ucs_pgtable_remove(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region)
{
    void *root = (void *)pgtable->root.value;

    if (ucs_pgtable_find(pgtable, region->start, region->end) != region) {
        return UCS_ERR_NO_ELEM;
    }

    tdelete(region, &root, ucs_pgtable_compare);
    pgtable->root.value = (ucs_pgt_addr_t)root;
    --pgtable->num_regions;
    return UCS_OK;
}

ucs_pgt_region_t *ucs_pgtable_lookup(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t address)
{
    return ucs_pgtable_find(pgtable, address, address + 1);
}

/* Each call starts lower in the tree, so the recursion is no deeper than it. */
static void ucs_pgtable_visit(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t start,
                              ucs_pgt_addr_t end, ucs_pgt_search_callback_t cb, void *arg)
{
    ucs_pgt_region_t *region;

    while ((region = ucs_pgtable_find(pgtable, start, end)) != NULL) {
        ucs_pgtable_visit(pgtable, start, region->start, cb, arg);
        start = region->end;
        cb(pgtable, region, arg);
    }
}

void ucs_pgtable_search_range(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t from, ucs_pgt_addr_t to,
                              ucs_pgt_search_callback_t cb, void *arg)
{
    /* No region can hold the very last address. */
    ucs_pgtable_visit(pgtable, from, ucs_min(to, UCS_PGT_ADDR_MAX - 1) + 1, cb, arg);
}

void ucs_pgtable_purge(ucs_pgtable_t *pgtable, ucs_pgt_search_callback_t cb, void *arg)
{
    ucs_pgt_region_t *region;

    while ((region = ucs_pgtable_find(pgtable, 0, UCS_PGT_ADDR_MAX)) != NULL) {
        ucs_pgtable_remove(pgtable, region);
        if (cb != NULL) {
            cb(pgtable, region, arg);
        }
    }
}
