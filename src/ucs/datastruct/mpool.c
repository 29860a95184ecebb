/* Growth and teardown of memory pools. A chunk is its header, padding, and then
 * elements (a header word and an object) at a stride that keeps them aligned. */
#include <ucs/datastruct/mpool.inl>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define UCS_MPOOL_HUGE_PAGE (2 * UCS_MBYTE)

/* No pool can be this large, and sums of such sizes cannot overflow. */
#define UCS_MPOOL_MAX_SIZE (SIZE_MAX / 8)

static size_t ucs_mpool_stride(const ucs_mpool_data_t *data)
{
    return ucs_align_up(data->elem_size, data->alignment);
}

/* The most that a chunk spends before its first element. */
static size_t ucs_mpool_overhead(const ucs_mpool_data_t *data)
{
    return sizeof(ucs_mpool_chunk_t) + data->alignment;
}

static size_t ucs_mpool_elems_that_fit(const ucs_mpool_data_t *data, size_t chunk_size)
{
    size_t overhead = ucs_mpool_overhead(data);

    return (chunk_size < overhead) ? 0 : ((chunk_size - overhead) / ucs_mpool_stride(data));
}

void ucs_mpool_params_reset(ucs_mpool_params_t *params)
{
    *params = (ucs_mpool_params_t){
        .alignment       = UCS_CACHE_LINE,
        .elems_per_chunk = 128,
        .max_chunk_size  = 128 * UCS_MBYTE,
        .max_elems       = UINT_MAX,
        .grow_factor     = 1.0,
        .name            = "",
    };
}

/* Returns the rule that the parameters break, or NULL. */
static const char *ucs_mpool_params_check(const ucs_mpool_params_t *params)
{
    if ((params->ops == NULL) || (params->ops->chunk_alloc == NULL) ||
        (params->ops->chunk_release == NULL)) {
        return "ops must have chunk_alloc and chunk_release";
    }
    if ((params->elem_size == 0) || (params->align_offset > params->elem_size)) {
        return "elem_size must be positive and at least align_offset";
    }
    if (!ucs_is_pow2(params->alignment)) {
        return "alignment must be a power of two";
    }
    if ((params->elem_size | params->alignment | params->priv_size) > UCS_MPOOL_MAX_SIZE) {
        return "elem_size, alignment and priv_size must fit in memory";
    }
    if ((params->elems_per_chunk == 0) || (params->elems_per_chunk > params->max_elems)) {
        return "elems_per_chunk must be from 1 to max_elems";
    }
    if (!(params->grow_factor >= 1)) {
        return "grow_factor must be at least 1";
    }
    return NULL;
}

ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *mp)
{
    const char       *name    = (params->name != NULL) ? params->name : "";
    const char       *problem = ucs_mpool_params_check(params);
    ucs_mpool_data_t *data;

    if (problem != NULL) {
        ucs_error("memory pool '%s': %s", name, problem);
        return UCS_ERR_INVALID_PARAM;
    }

    /* The caller's private area follows the structure, and the name follows that. */
    data = malloc(sizeof(*data) + params->priv_size + strlen(name) + 1);
    if (data == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *data = (ucs_mpool_data_t){
        .elem_size       = sizeof(ucs_mpool_elem_t) + params->elem_size,
        .alignment       = ucs_max(params->alignment, sizeof(ucs_mpool_elem_t)),
        .align_offset    = sizeof(ucs_mpool_elem_t) + params->align_offset,
        .grow_factor     = params->grow_factor,
        .max_chunk_size  = params->max_chunk_size,
        .elems_per_chunk = params->elems_per_chunk,
        .quota           = params->max_elems,
        .malloc_safe     = params->malloc_safe,
        .ops             = params->ops,
        .name            = strcpy((char *)(data + 1) + params->priv_size, name),
    };

    if (ucs_mpool_elems_that_fit(data, data->max_chunk_size) == 0) {
        ucs_error("memory pool '%s': max_chunk_size must be at least %zu to hold an object", name,
                  ucs_mpool_overhead(data) + ucs_mpool_stride(data));
        free(data);
        return UCS_ERR_INVALID_PARAM;
    }

    mp->freelist = NULL;
    mp->data     = data;
    return UCS_OK;
}

void ucs_mpool_cleanup(ucs_mpool_t *mp, int leak_check)
{
    ucs_mpool_data_t *data     = mp->data;
    size_t            num_free = 0;
    size_t            num_made = 0;

    for (ucs_mpool_elem_t *elem = mp->freelist; elem != NULL; elem = elem->next) {
        if (data->ops->obj_cleanup != NULL) {
            data->ops->obj_cleanup(mp, elem + 1);
        }
        ++num_free;
    }

    while (data->chunks != NULL) {
        ucs_mpool_chunk_t *chunk = data->chunks;

        data->chunks = chunk->next;
        num_made += chunk->num_elems;
        data->ops->chunk_release(mp, chunk);
    }

    if (leak_check && (num_made != num_free)) {
        ucs_warn("memory pool '%s' was destroyed with %zu object(s) not returned to it", data->name,
                 num_made - num_free);
    }
    free(data);
}

const char *ucs_mpool_name(ucs_mpool_t *mp)
{
    return mp->data->name;
}

void *ucs_mpool_priv(ucs_mpool_t *mp)
{
    return mp->data + 1;
}

int ucs_mpool_is_empty(ucs_mpool_t *mp)
{
    return (mp->freelist == NULL) && (mp->data->quota == 0);
}

void *ucs_mpool_get(ucs_mpool_t *mp)
{
    return ucs_mpool_get_inline(mp);
}

void ucs_mpool_put(void *obj)
{
    ucs_mpool_put_inline(obj);
}

static void ucs_mpool_add_chunk(ucs_mpool_t *mp, ucs_mpool_chunk_t *chunk, size_t size)
{
    ucs_mpool_data_t *data = mp->data;
    uintptr_t aligned = ucs_align_up((uintptr_t)(chunk + 1) + data->align_offset, data->alignment);

    chunk->elems     = (void *)(aligned - data->align_offset);
    chunk->num_elems = ucs_min(ucs_mpool_elems_that_fit(data, size), data->quota);
    chunk->next      = data->chunks;
    data->chunks     = chunk;
    if (data->quota != UINT_MAX) {
        data->quota -= chunk->num_elems;
    }

    /* Backwards, so that objects are handed out in address order. */
    for (unsigned i = chunk->num_elems; i-- > 0;) {
        ucs_mpool_elem_t *elem = UCS_PTR_BYTE_OFFSET(chunk->elems, i * ucs_mpool_stride(data));

        elem->mpool = mp;
        if (data->ops->obj_init != NULL) {
            data->ops->obj_init(mp, elem + 1, chunk);
        }
        ucs_mpool_put_inline(elem + 1);
    }
}

void ucs_mpool_grow(ucs_mpool_t *mp, unsigned num_elems)
{
    ucs_mpool_data_t *data  = mp->data;
    size_t            count = ucs_min(num_elems, data->quota);
    ucs_status_t      status;
    size_t            size;
    void             *chunk;

    count = ucs_min(count, ucs_mpool_elems_that_fit(data, data->max_chunk_size));
    if (count == 0) {
        return;
    }

    size   = ucs_mpool_overhead(data) + (count * ucs_mpool_stride(data));
    status = data->ops->chunk_alloc(mp, &size, &chunk);
    if (status == UCS_OK) {
        ucs_mpool_add_chunk(mp, chunk, size);
    } else if (!data->malloc_safe) {
        ucs_error("memory pool '%s' cannot grow by %zu bytes: %s", data->name, size,
                  ucs_status_string(status));
    }
}

void *ucs_mpool_get_grow(ucs_mpool_t *mp)
{
    ucs_mpool_data_t *data = mp->data;

    ucs_mpool_grow(mp, data->elems_per_chunk);
    if (mp->freelist == NULL) {
        return NULL;
    }

    data->elems_per_chunk =
        ucs_min((data->elems_per_chunk * data->grow_factor) + 0.5, (double)UINT_MAX);
    return ucs_mpool_get_inline(mp);
}

ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p)
{
    *chunk_p = malloc(*size_p);
    return (*chunk_p != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_mpool_chunk_free(ucs_mpool_t *mp, void *chunk)
{
    free(chunk);
}

ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p)
{
    if (*size_p < UCS_MPOOL_HUGE_PAGE) {
        return ucs_mpool_chunk_malloc(mp, size_p, chunk_p);
    }

    if (posix_memalign(chunk_p, UCS_MPOOL_HUGE_PAGE, *size_p) != 0) {
        return UCS_ERR_NO_MEMORY;
    }

    /* A hint: where it is refused, small pages serve. */
    madvise(*chunk_p, ucs_align_down(*size_p, UCS_MPOOL_HUGE_PAGE), MADV_HUGEPAGE);
    return UCS_OK;
}

void ucs_mpool_hugetlb_free(ucs_mpool_t *mp, void *chunk)
{
    free(chunk);
}
