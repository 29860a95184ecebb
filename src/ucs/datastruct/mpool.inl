/* The memory pool's fast path, for callers inside Weft. */
#ifndef UCS_DATASTRUCT_MPOOL_INL
#define UCS_DATASTRUCT_MPOOL_INL

#include <ucs/datastruct/mpool.h>

BEGIN_C_DECLS

static inline void *ucs_mpool_get_inline(ucs_mpool_t *mp)
{
    ucs_mpool_elem_t *elem = mp->freelist;

    if (ucs_unlikely(elem == NULL)) {
        return ucs_mpool_get_grow(mp);
    }

    mp->freelist = elem->next;
    elem->mpool  = mp;
    return elem + 1;
}

static inline void ucs_mpool_put_inline(void *obj)
{
    ucs_mpool_elem_t *elem = (ucs_mpool_elem_t *)obj - 1;
    ucs_mpool_t      *mp   = elem->mpool;

    elem->next   = mp->freelist;
    mp->freelist = elem;
}

END_C_DECLS

#endif
