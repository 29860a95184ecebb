/* Counts the references to a client's registrations, and shares none of them. */
#include <ucs/memory/rcache.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>

struct ucs_rcache {
    ucs_rcache_params_t params;
    pthread_mutex_t     mutex;   /* guards `regions`, and each region's comp_list */
    ucs_list_link_t     regions; /* by lru_list */
};

/* A callback in a region's comp_list, which waits for its deregistration. */
typedef struct {
    ucs_list_link_t                   list;
    ucs_rcache_invalidate_comp_func_t cb;
    void                             *arg;
} ucs_rcache_waiter_t;

ucs_status_t ucs_rcache_create(const ucs_rcache_params_t *params, const char *name,
                               ucs_stats_node_t *stats_parent, ucs_rcache_t **rcache_p)
{
    ucs_rcache_t *rcache;

    if (params->region_struct_size < sizeof(ucs_rcache_region_t)) {
        ucs_error("registration cache '%s': region_struct_size is %zu; make it at least %zu", name,
                  params->region_struct_size, sizeof(ucs_rcache_region_t));
        return UCS_ERR_INVALID_PARAM;
    }

    rcache = malloc(sizeof(*rcache));
    if (rcache == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    rcache->params = *params;
    pthread_mutex_init(&rcache->mutex, NULL);
    ucs_list_head_init(&rcache->regions);
    *rcache_p = rcache;
    return UCS_OK;
}

static void ucs_rcache_region_destroy(ucs_rcache_t *rcache, ucs_rcache_region_t *region)
{
    ucs_rcache_waiter_t *waiter, *next;

    pthread_mutex_lock(&rcache->mutex);
    ucs_list_del(&region->lru_list);
    pthread_mutex_unlock(&rcache->mutex);

    rcache->params.ops->mem_dereg(rcache->params.context, rcache, region);
    ucs_list_for_each_safe (waiter, next, &region->comp_list, list) {
        waiter->cb(waiter->arg);
        free(waiter);
    }
    free(region);
}

void ucs_rcache_destroy(ucs_rcache_t *rcache)
{
    while (!ucs_list_is_empty(&rcache->regions)) {
        ucs_rcache_region_destroy(rcache,
                                  ucs_list_head(&rcache->regions, ucs_rcache_region_t, lru_list));
    }
    pthread_mutex_destroy(&rcache->mutex);
    free(rcache);
}

ucs_status_t ucs_rcache_get(ucs_rcache_t *rcache, void *address, size_t length, size_t alignment,
                            int prot, void *arg, ucs_rcache_region_t **region_p)
{
    ucs_rcache_region_t *region = calloc(1, rcache->params.region_struct_size);
    ucs_status_t         status;

    if (region == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    region->alignment   = ucs_max(alignment, UCS_PGT_ADDR_ALIGN);
    region->super.start = ucs_align_down((uintptr_t)address, region->alignment);
    region->super.end   = ucs_align_up((uintptr_t)address + length, region->alignment);
    region->prot        = prot;
    region->refcount    = 1;
    ucs_list_head_init(&region->comp_list);

    status = rcache->params.ops->mem_reg(rcache->params.context, rcache, arg, region, 0);
    if (status != UCS_OK) {
        free(region);
        return status;
    }

    pthread_mutex_lock(&rcache->mutex);
    ucs_list_add_tail(&rcache->regions, &region->lru_list);
    pthread_mutex_unlock(&rcache->mutex);
    *region_p = region;
    return UCS_OK;
}

void ucs_rcache_region_hold(ucs_rcache_t *rcache, ucs_rcache_region_t *region)
{
    __atomic_add_fetch(&region->refcount, 1, __ATOMIC_RELAXED);
}

void ucs_rcache_region_put(ucs_rcache_t *rcache, ucs_rcache_region_t *region)
{
    if (__atomic_sub_fetch(&region->refcount, 1, __ATOMIC_ACQ_REL) == 0) {
        ucs_rcache_region_destroy(rcache, region);
    }
}

void ucs_rcache_region_invalidate(ucs_rcache_t *rcache, ucs_rcache_region_t *region,
                                  ucs_rcache_invalidate_comp_func_t cb, void *arg)
{
    ucs_rcache_waiter_t *waiter = malloc(sizeof(*waiter));

    if (waiter == NULL) {
        ucs_error("out of memory: the end of region " UCS_PGT_REGION_FMT " will not be reported",
                  UCS_PGT_REGION_ARG(&region->super));
        return;
    }

    *waiter = (ucs_rcache_waiter_t){.cb = cb, .arg = arg};
    pthread_mutex_lock(&rcache->mutex);
    ucs_list_add_tail(&region->comp_list, &waiter->list);
    pthread_mutex_unlock(&rcache->mutex);
}
