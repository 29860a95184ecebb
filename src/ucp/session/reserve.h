/* Keeps a worker's promises when its process runs short of memory.
 *
 * A send is complete once it has left, so whatever a peer has credit for must find room here. The
 * worker therefore lends credit only while the process could still allocate as much again, and it
 * holds a reserve of address space, never touched, which it gives up when an allocation fails. */
#ifndef UCP_RESERVE_H
#define UCP_RESERVE_H

#include "base_worker.h"

#include <ucs/datastruct/mpool.inl>

BEGIN_C_DECLS

/* Whether the worker may have that much credit on loan in all. If so, the reserve is held. */
int ucp_reserve_cover(ucp_worker_t *worker, size_t lent);

/* An allocation has failed. Returns whether there was a reserve to give up, so that it is worth
 * trying again. */
int ucp_reserve_spend(ucp_worker_t *worker);

void ucp_reserve_cleanup(ucp_worker_t *worker);

static inline void *ucp_reserve_pool_get(ucp_worker_t *worker, ucs_mpool_t *pool)
{
    void *object = ucs_mpool_get_inline(pool);

    return (ucs_likely(object != NULL) || !ucp_reserve_spend(worker)) ? object
                                                                      : ucs_mpool_get(pool);
}

END_C_DECLS

#endif
