/* The callbacks that a progress call runs. One thread at a time dispatches, adds and removes; the
 * _safe and _oneshot calls may also come from other threads. */

#ifndef UCS_DATASTRUCT_CALLBACKQ_H
#define UCS_DATASTRUCT_CALLBACKQ_H

#include <ucs/datastruct/list.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_CALLBACKQ_FAST_COUNT 7    /* callbacks that the inline loop reaches directly */
#define UCS_CALLBACKQ_ID_NULL    (-1) /* never the id of a callback */

typedef struct ucs_callbackq_priv ucs_callbackq_priv_t;
typedef void                     *ucs_callbackq_key_t;

/* Returns how much work it did, or 0 if it was idle. */
typedef unsigned (*ucs_callback_t)(void *arg);

typedef struct ucs_callbackq_elem {
    ucs_callback_t cb;
    void          *arg;
} ucs_callbackq_elem_t;

typedef int (*ucs_callbackq_predicate_t)(const ucs_callbackq_elem_t *elem, void *arg);

/* Clients inline the dispatch loop, so this layout is fixed. */
typedef struct ucs_callbackq {
    ucs_callbackq_elem_t  fast_elems[UCS_CALLBACKQ_FAST_COUNT + 1]; /* ends with a NULL cb */
    ucs_callbackq_priv_t *priv;
} ucs_callbackq_t;

ucs_status_t ucs_callbackq_init(ucs_callbackq_t *cbq);
void         ucs_callbackq_cleanup(ucs_callbackq_t *cbq);

/* Adding returns an id; removing takes it and returns the callback's argument. */
int   ucs_callbackq_add(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg);
void *ucs_callbackq_remove(ucs_callbackq_t *cbq, int id);

/* The same, from any thread or from a callback. A dispatch under way may miss the change. */
int   ucs_callbackq_add_safe(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg);
void *ucs_callbackq_remove_safe(ucs_callbackq_t *cbq, int id);

/* Has a later dispatch call cb once. The key serves to cancel it. */
void ucs_callbackq_add_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key, ucs_callback_t cb,
                               void *arg);

/* Cancels the one-shot callbacks of a key for which pred returns nonzero. */
void ucs_callbackq_remove_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key,
                                  ucs_callbackq_predicate_t pred, void *arg);

/* Runs the callbacks and returns the sum of their results. */
static inline unsigned ucs_callbackq_dispatch(ucs_callbackq_t *cbq)
{
    const ucs_callbackq_elem_t *elem = cbq->fast_elems;
    unsigned                    work = 0;
    ucs_callback_t              cb;

    /* Pairs with the release by which another thread appends a callback. */
    while ((cb = __atomic_load_n(&elem->cb, __ATOMIC_ACQUIRE)) != NULL) {
        work += cb(elem->arg);
        ++elem;
    }
    return work;
}

END_C_DECLS

#endif
