/* The callback queue behind the inline dispatch loop, which takes no lock.
 *
 * That loop runs fast_elems up to the first NULL. Whatever it cannot do is left
 * to one more entry, the "slow path", present only while there is such work:
 * callbacks that did not fit or came from another thread, one-shots, and closing
 * the gaps left by removals. So entries move only when the loop has passed them.
 *
 * Other threads store nothing in fast_elems but single cb words. That is safe
 * because every unused entry already has the slow path's argument. */
#include <ucs/datastruct/callbackq.h>

#include <ucs/datastruct/queue.h>
#include <ucs/debug/assert.h>
#include <ucs/sys/atomic.h>

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

/* One entry is kept for the slow path. */
#define UCS_CALLBACKQ_MAX_FAST (UCS_CALLBACKQ_FAST_COUNT - 1)

/* Adding cannot report a lack of memory, so room for more than a worker's interfaces will need is
 * taken at the start, where it can be. */
#define UCS_CALLBACKQ_FIRST_CAPACITY 64

typedef struct {
    ucs_callbackq_elem_t elem;
    int                  id; /* UCS_CALLBACKQ_ID_NULL once removed */
} ucs_callbackq_entry_t;

typedef struct {
    ucs_queue_elem_t     link;
    ucs_callbackq_elem_t elem;
    ucs_callbackq_key_t  key;
    uint64_t             serial;
} ucs_callbackq_oneshot_t;

struct ucs_callbackq_priv {
    pthread_mutex_t        lock;    /* guards all below; never held during a callback */
    ucs_callbackq_entry_t *entries; /* oldest first */
    unsigned               num_entries;
    unsigned               capacity;
    unsigned               num_fast; /* the first entries, which fast_elems mirrors */
    int                    last_id;
    ucs_queue_head_t       oneshots;
    ucs_queue_head_t       spare_oneshots; /* so that a warm queue allocates nothing */
    uint64_t               next_serial;
};

static unsigned ucs_callbackq_slow_path(void *arg);

static unsigned ucs_callbackq_removed(void *arg)
{
    return 0;
}

static void ucs_callbackq_enable_slow_path(ucs_callbackq_t *cbq)
{
    /* Pairs with the acquire in ucs_callbackq_dispatch(). */
    ucs_store_release(&cbq->fast_elems[cbq->priv->num_fast].cb, ucs_callbackq_slow_path);
}

/* Drops removed entries and rebuilds fast_elems. For the dispatching thread only. */
static void ucs_callbackq_rebuild(ucs_callbackq_t *cbq)
{
    ucs_callbackq_priv_t *priv  = cbq->priv;
    unsigned              count = 0;

    for (unsigned i = 0; i < priv->num_entries; ++i) {
        if (priv->entries[i].id != UCS_CALLBACKQ_ID_NULL) {
            priv->entries[count++] = priv->entries[i];
        }
    }
    priv->num_entries = count;
    priv->num_fast    = (count < UCS_CALLBACKQ_MAX_FAST) ? count : UCS_CALLBACKQ_MAX_FAST;

    for (unsigned i = 0; i < ucs_static_array_size(cbq->fast_elems); ++i) {
        cbq->fast_elems[i] =
            (i < priv->num_fast) ? priv->entries[i].elem : (ucs_callbackq_elem_t){NULL, cbq};
    }

    if ((count > priv->num_fast) || !ucs_queue_is_empty(&priv->oneshots)) {
        ucs_callbackq_enable_slow_path(cbq);
    }
}

static unsigned ucs_callbackq_call_unlocked(ucs_callbackq_priv_t *priv, ucs_callbackq_elem_t elem)
{
    unsigned work;

    pthread_mutex_unlock(&priv->lock);
    work = elem.cb(elem.arg);
    pthread_mutex_lock(&priv->lock);
    return work;
}

static ucs_callbackq_oneshot_t *ucs_callbackq_oneshot(ucs_queue_elem_t *link)
{
    return ucs_container_of(link, ucs_callbackq_oneshot_t, link);
}

/* Leaves those added meanwhile, so that one that adds itself cannot loop forever. */
static unsigned ucs_callbackq_run_oneshots(ucs_callbackq_priv_t *priv)
{
    uint64_t          end  = priv->next_serial;
    unsigned          work = 0;
    ucs_queue_elem_t *link;

    while (((link = ucs_queue_peek(&priv->oneshots)) != NULL) &&
           (ucs_callbackq_oneshot(link)->serial < end)) {
        ucs_queue_push_head(&priv->spare_oneshots, ucs_queue_pull(&priv->oneshots));
        work += ucs_callbackq_call_unlocked(priv, ucs_callbackq_oneshot(link)->elem);
    }
    return work;
}

static unsigned ucs_callbackq_slow_path(void *arg)
{
    ucs_callbackq_t      *cbq  = arg;
    ucs_callbackq_priv_t *priv = cbq->priv;
    unsigned              work = 0;
    unsigned              end;

    pthread_mutex_lock(&priv->lock);

    /* Callbacks may lengthen the array or, by dispatching again, shorten it. */
    end = priv->num_entries;
    for (unsigned i = priv->num_fast; (i < end) && (i < priv->num_entries); ++i) {
        work += ucs_callbackq_call_unlocked(priv, priv->entries[i].elem);
    }

    work += ucs_callbackq_run_oneshots(priv);
    ucs_callbackq_rebuild(cbq);
    pthread_mutex_unlock(&priv->lock);
    return work;
}

ucs_status_t ucs_callbackq_init(ucs_callbackq_t *cbq)
{
    cbq->priv = calloc(1, sizeof(*cbq->priv));
    if (cbq->priv == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    cbq->priv->capacity = UCS_CALLBACKQ_FIRST_CAPACITY;
    cbq->priv->entries  = malloc(cbq->priv->capacity * sizeof(*cbq->priv->entries));
    if (cbq->priv->entries == NULL) {
        free(cbq->priv);
        return UCS_ERR_NO_MEMORY;
    }

    pthread_mutex_init(&cbq->priv->lock, NULL);
    ucs_queue_init(&cbq->priv->oneshots);
    ucs_queue_init(&cbq->priv->spare_oneshots);
    ucs_callbackq_rebuild(cbq);
    return UCS_OK;
}

void ucs_callbackq_cleanup(ucs_callbackq_t *cbq)
{
    ucs_callbackq_priv_t *priv = cbq->priv;
    ucs_queue_elem_t     *link;

    ucs_queue_splice(&priv->oneshots, &priv->spare_oneshots);
    while ((link = ucs_queue_pull(&priv->oneshots)) != NULL) {
        free(ucs_callbackq_oneshot(link));
    }

    pthread_mutex_destroy(&priv->lock);
    free(priv->entries);
    free(priv);
}

static ucs_callbackq_entry_t *ucs_callbackq_find(ucs_callbackq_priv_t *priv, int id)
{
    for (unsigned i = 0; i < priv->num_entries; ++i) {
        if (priv->entries[i].id == id) {
            return &priv->entries[i];
        }
    }
    return NULL;
}

/* Adding cannot fail in this API, and a lost callback would be a silent hang. */
static void *ucs_callbackq_realloc(void *ptr, size_t size)
{
    ptr = realloc(ptr, size);
    if (ptr == NULL) {
        ucs_fatal("out of memory for a progress callback");
    }
    return ptr;
}

static int ucs_callbackq_append(ucs_callbackq_priv_t *priv, ucs_callback_t cb, void *arg)
{
    if (priv->num_entries == priv->capacity) {
        priv->capacity *= 2;
        priv->entries =
            ucs_callbackq_realloc(priv->entries, priv->capacity * sizeof(*priv->entries));
    }

    do {
        priv->last_id = (priv->last_id % INT_MAX) + 1;
    } while (ucs_callbackq_find(priv, priv->last_id) != NULL);

    priv->entries[priv->num_entries++] = (ucs_callbackq_entry_t){{cb, arg}, priv->last_id};
    return priv->last_id;
}

int ucs_callbackq_add(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg)
{
    ucs_callbackq_priv_t *priv = cbq->priv;
    int                   id;

    pthread_mutex_lock(&priv->lock);
    id = ucs_callbackq_append(priv, cb, arg);
    if ((priv->num_fast < UCS_CALLBACKQ_MAX_FAST) && (cbq->fast_elems[priv->num_fast].cb == NULL)) {
        /* With the slow path off, the new entry directly follows the fast ones. */
        cbq->fast_elems[priv->num_fast++] = (ucs_callbackq_elem_t){cb, arg};
    } else {
        ucs_callbackq_enable_slow_path(cbq);
    }
    pthread_mutex_unlock(&priv->lock);
    return id;
}

int ucs_callbackq_add_safe(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg)
{
    int id;

    pthread_mutex_lock(&cbq->priv->lock);
    id = ucs_callbackq_append(cbq->priv, cb, arg);
    ucs_callbackq_enable_slow_path(cbq);
    pthread_mutex_unlock(&cbq->priv->lock);
    return id;
}

void *ucs_callbackq_remove_safe(ucs_callbackq_t *cbq, int id)
{
    ucs_callbackq_priv_t  *priv = cbq->priv;
    ucs_callbackq_entry_t *entry;
    void                  *arg = NULL;

    pthread_mutex_lock(&priv->lock);
    entry = (id == UCS_CALLBACKQ_ID_NULL) ? NULL : ucs_callbackq_find(priv, id);
    if (entry != NULL) {
        unsigned index = entry - priv->entries;

        arg            = entry->elem.arg;
        entry->id      = UCS_CALLBACKQ_ID_NULL;
        entry->elem.cb = ucs_callbackq_removed;
        if (index < priv->num_fast) {
            ucs_store_relaxed(&cbq->fast_elems[index].cb, ucs_callbackq_removed);
        }
        ucs_callbackq_enable_slow_path(cbq);
    }
    pthread_mutex_unlock(&priv->lock);
    return arg;
}

void *ucs_callbackq_remove(ucs_callbackq_t *cbq, int id)
{
    return ucs_callbackq_remove_safe(cbq, id);
}

void ucs_callbackq_add_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key, ucs_callback_t cb,
                               void *arg)
{
    ucs_callbackq_priv_t    *priv = cbq->priv;
    ucs_callbackq_oneshot_t *oneshot;
    ucs_queue_elem_t        *spare;

    pthread_mutex_lock(&priv->lock);
    spare   = ucs_queue_pull(&priv->spare_oneshots);
    oneshot = (spare != NULL) ? ucs_callbackq_oneshot(spare)
                              : ucs_callbackq_realloc(NULL, sizeof(*oneshot));

    oneshot->elem   = (ucs_callbackq_elem_t){cb, arg};
    oneshot->key    = key;
    oneshot->serial = priv->next_serial++;
    ucs_queue_push(&priv->oneshots, &oneshot->link);
    ucs_callbackq_enable_slow_path(cbq);
    pthread_mutex_unlock(&priv->lock);
}

void ucs_callbackq_remove_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key,
                                  ucs_callbackq_predicate_t pred, void *arg)
{
    ucs_callbackq_priv_t *priv = cbq->priv;
    ucs_queue_elem_t    **link = &priv->oneshots.head;

    pthread_mutex_lock(&priv->lock);
    while (*link != NULL) {
        ucs_callbackq_oneshot_t *oneshot = ucs_callbackq_oneshot(*link);

        if ((oneshot->key == key) && ((pred == NULL) || pred(&oneshot->elem, arg))) {
            ucs_queue_push(&priv->spare_oneshots, ucs_queue_unlink(&priv->oneshots, link));
        } else {
            link = &(*link)->next;
        }
    }
    pthread_mutex_unlock(&priv->lock);
}
