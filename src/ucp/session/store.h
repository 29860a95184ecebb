/* Memory for received data that has nowhere to go yet. */
#ifndef UCP_STORE_H
#define UCP_STORE_H

#include "credit.h"

#include <ucs/datastruct/mpool.inl>

#include <stdlib.h>

BEGIN_C_DECLS

/* Something that the user holds and should give back. Those that are left are recalled when the
 * worker is destroyed. */
typedef struct ucp_held {
    ucs_list_link_t list;
    void (*recall)(struct ucp_held *held); /* frees it, and takes it off the list */
} ucp_held_t;

/* A pool of objects that are aligned for any type. One that is all zeros may be cleaned up too. */
ucs_status_t ucp_pool_init(ucs_mpool_t *pool, const char *name, size_t size);
void         ucp_pool_cleanup(ucs_mpool_t *pool);

ucs_status_t ucp_store_init(ucp_worker_t *worker);
void         ucp_store_cleanup(ucp_worker_t *worker);

static inline void *ucp_store_try_alloc(ucp_worker_t *worker, size_t length)
{
    size_t size = ucp_credit_charge(length);

    return (size <= UCP_STORE_MEDIUM)
               ? ucs_mpool_get_inline(&worker->store_pools[size > UCP_STORE_SMALL])
               : malloc(UCP_STORE_RECORD + length);
}

void *ucp_store_alloc_from_reserve(ucp_worker_t *worker, size_t length);

/* A block of UCP_STORE_RECORD bytes and then `length`, which keeps the session; or NULL. */
static inline void *ucp_store_alloc(ucp_session_t *session, size_t length)
{
    void *block = ucp_store_try_alloc(session->worker, length);

    if (ucs_unlikely(block == NULL)) {
        block = ucp_store_alloc_from_reserve(session->worker, length);
    }
    if (ucs_likely(block != NULL)) {
        ucp_session_hold(session);
    }
    return block;
}

static inline uint8_t *ucp_store_payload(void *block)
{
    return (uint8_t *)block + UCP_STORE_RECORD;
}

static inline void *ucp_store_block_of(uint8_t *payload)
{
    return payload - UCP_STORE_RECORD;
}

static inline void ucp_store_free(ucp_session_t *session, void *block, size_t length)
{
    if (ucp_credit_charge(length) <= UCP_STORE_MEDIUM) {
        ucs_mpool_put_inline(block);
    } else {
        free(block);
    }
    ucp_session_release(session);
}

static inline void ucp_held_add(ucp_worker_t *worker, ucp_held_t *held,
                                void (*recall)(ucp_held_t *))
{
    held->recall = recall;
    ucs_list_add_tail(&worker->held_data, &held->list);
}

void ucp_held_release_all(ucp_worker_t *worker);

END_C_DECLS

#endif
