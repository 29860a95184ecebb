/* Pools, and those behind the smaller blocks of received data. */
#include "store.h"

#include "reserve.h"

ucs_status_t ucp_pool_init(ucs_mpool_t *pool, const char *name, size_t size)
{
    static const ucs_mpool_ops_t ops = {.chunk_alloc   = ucs_mpool_chunk_malloc,
                                        .chunk_release = ucs_mpool_chunk_free};
    ucs_mpool_params_t           params;

    ucs_mpool_params_reset(&params);
    params.name            = name;
    params.elem_size       = size;
    params.alignment       = _Alignof(max_align_t);
    params.elems_per_chunk = 128;
    params.ops             = &ops;
    return ucs_mpool_init(&params, pool);
}

void ucp_pool_cleanup(ucs_mpool_t *pool)
{
    if (pool->data != NULL) {
        ucs_mpool_cleanup(pool, 0);
    }
}

ucs_status_t ucp_store_init(ucp_worker_t *worker)
{
    static const size_t sizes[UCP_STORE_CLASSES] = {UCP_STORE_SMALL, UCP_STORE_MEDIUM};
    ucs_status_t        status                   = UCS_OK;

    for (unsigned i = 0; (i < UCP_STORE_CLASSES) && (status == UCS_OK); ++i) {
        status = ucp_pool_init(&worker->store_pools[i], "received data",
                               sizes[i] - UCP_STORE_OVERHEAD + UCP_STORE_RECORD);
    }
    return status;
}

void ucp_store_cleanup(ucp_worker_t *worker)
{
    for (unsigned i = 0; i < UCP_STORE_CLASSES; ++i) {
        ucp_pool_cleanup(&worker->store_pools[i]);
    }
    ucp_reserve_cleanup(worker);
}

void *ucp_store_alloc_from_reserve(ucp_worker_t *worker, size_t length)
{
    return ucp_reserve_spend(worker) ? ucp_store_try_alloc(worker, length) : NULL;
}

void ucp_held_release_all(ucp_worker_t *worker)
{
    while (!ucs_list_is_empty(&worker->held_data)) {
        ucp_held_t *held = ucs_list_head(&worker->held_data, ucp_held_t, list);

        held->recall(held);
    }
}
