/* A client's own registrations of memory, behind the interface of UCX's registration cache. UCC's
 * mlx5 and SHARP transports use it. Weft does not see munmap, so it cannot know that an earlier
 * registration is still good: each ucs_rcache_get registers, and the last put deregisters. Any
 * thread may call these functions, and no lock is held during a callback. */
#ifndef UCS_MEMORY_RCACHE_H
#define UCS_MEMORY_RCACHE_H

#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/pgtable.h>
#include <ucs/stats/stats_fwd.h>

#include <sys/mman.h>

BEGIN_C_DECLS

typedef struct ucs_rcache        ucs_rcache_t;
typedef struct ucs_rcache_ops    ucs_rcache_ops_t;
typedef struct ucs_rcache_params ucs_rcache_params_t;
typedef struct ucs_rcache_region ucs_rcache_region_t;

typedef void (*ucs_rcache_invalidate_comp_func_t)(void *arg);

/* Weft calls only the first two. mem_reg is given ucs_rcache_get's `arg`, and no flags. */
struct ucs_rcache_ops {
    ucs_status_t (*mem_reg)(void *context, ucs_rcache_t *rcache, void *arg,
                            ucs_rcache_region_t *region, uint16_t flags);
    void (*mem_dereg)(void *context, ucs_rcache_t *rcache, ucs_rcache_region_t *region);
    void (*merge)(void *context, ucs_rcache_t *rcache, void *arg, ucs_rcache_region_t *region);
    void (*dump_region)(void *context, ucs_rcache_t *rcache, ucs_rcache_region_t *region, char *buf,
                        size_t max);
};

/* The members with no comment say what to keep and when to drop it, and so have no effect. */
struct ucs_rcache_params {
    size_t region_struct_size; /* of the client's struct, which begins with a region */
    int    ucm_events;
    int    ucm_event_priority;
    const ucs_rcache_ops_t *ops;     /* must outlive the cache */
    void                   *context; /* for the callbacks */
    int                     flags;
    unsigned long           max_regions;
    size_t                  max_size;
    size_t                  max_unreleased;
};

/* A client reads the members that have a comment. */
struct ucs_rcache_region {
    ucs_pgt_region_t  super; /* the range, widened to the alignment */
    ucs_list_link_t   lru_list;
    ucs_list_link_t   tmp_list;
    ucs_list_link_t   comp_list;
    size_t            alignment;
    volatile uint32_t refcount;
    ucs_status_t      status;
    uint8_t           prot; /* as was asked for */
    uint8_t           flags;
    uint8_t           lru_flags;
    union {
        uint64_t       priv; /* the client's to write as well */
        unsigned long *pfn;
    };
};

/* UCS_ERR_INVALID_PARAM, logged: region_struct_size is less than a region's. */
ucs_status_t ucs_rcache_create(const ucs_rcache_params_t *params, const char *name,
                               ucs_stats_node_t *stats_parent, ucs_rcache_t **rcache_p);

/* Deregisters the regions that are still held. */
void ucs_rcache_destroy(ucs_rcache_t *rcache);

/* Registers a range, and returns its region with one reference, or else mem_reg's error. The
 * client's part of the region is zero when mem_reg sees it. */
ucs_status_t ucs_rcache_get(ucs_rcache_t *rcache, void *address, size_t length, size_t alignment,
                            int prot, void *arg, ucs_rcache_region_t **region_p);

/* Takes a further reference, and drops one. */
void ucs_rcache_region_hold(ucs_rcache_t *rcache, ucs_rcache_region_t *region);
void ucs_rcache_region_put(ucs_rcache_t *rcache, ucs_rcache_region_t *region);

/* Has `cb` called once the region is deregistered. The caller still has to drop its reference. */
void ucs_rcache_region_invalidate(ucs_rcache_t *rcache, ucs_rcache_region_t *region,
                                  ucs_rcache_invalidate_comp_func_t cb, void *arg);

END_C_DECLS

#endif
