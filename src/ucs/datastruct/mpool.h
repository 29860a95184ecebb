/* A pool of equal-sized objects that grows by chunks and shrinks only when it
 * is cleaned up. An object keeps its contents between uses. Not thread-safe.
 * Clients embed these structures, so their layouts are ABI. */
#ifndef UCS_DATASTRUCT_MPOOL_H
#define UCS_DATASTRUCT_MPOOL_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

typedef struct ucs_mpool       ucs_mpool_t;
typedef struct ucs_mpool_chunk ucs_mpool_chunk_t;
typedef struct ucs_mpool_data  ucs_mpool_data_t;
typedef union ucs_mpool_elem   ucs_mpool_elem_t;
typedef struct ucs_mpool_ops   ucs_mpool_ops_t;
struct ucs_string_buffer;

/* May raise *size_p to what it really allocated. */
typedef ucs_status_t (*ucs_mpool_chunk_alloc_func_t)(ucs_mpool_t *mp, size_t *size_p,
                                                     void **chunk_p);
typedef void (*ucs_mpool_chunk_release_func_t)(ucs_mpool_t *mp, void *chunk);
typedef void (*ucs_mpool_obj_init_func_t)(ucs_mpool_t *mp, void *obj, void *chunk);
typedef void (*ucs_mpool_obj_cleanup_func_t)(ucs_mpool_t *mp, void *obj);
typedef void (*ucs_mpool_obj_str_func_t)(ucs_mpool_t *mp, void *obj,
                                         struct ucs_string_buffer *strb);

struct ucs_mpool_ops {
    ucs_mpool_chunk_alloc_func_t   chunk_alloc;
    ucs_mpool_chunk_release_func_t chunk_release;
    ucs_mpool_obj_init_func_t      obj_init;    /* optional; once, when the object is made */
    ucs_mpool_obj_cleanup_func_t   obj_cleanup; /* optional; for free objects, at cleanup */
    ucs_mpool_obj_str_func_t       obj_str;     /* never called */
};

/* The word just before each object. */
union ucs_mpool_elem {
    ucs_mpool_elem_t *next;  /* while free */
    ucs_mpool_t      *mpool; /* while in use */
};

struct ucs_mpool_chunk {
    ucs_mpool_chunk_t *next;
    void              *elems;
    unsigned           num_elems;
};

struct ucs_mpool {
    ucs_mpool_elem_t *freelist;
    ucs_mpool_data_t *data;
};

struct ucs_mpool_data {
    size_t                 elem_size; /* with the header word */
    size_t                 alignment;
    size_t                 align_offset; /* from the header word */
    double                 grow_factor;
    size_t                 max_chunk_size;
    unsigned               elems_per_chunk;
    unsigned               quota; /* objects that may still be made */
    int                    malloc_safe;
    ucs_mpool_elem_t      *tail; /* unused */
    ucs_mpool_chunk_t     *chunks;
    const ucs_mpool_ops_t *ops;
    char                  *name;
};

typedef struct ucs_mpool_params {
    size_t                 priv_size; /* bytes for the caller at ucs_mpool_priv() */
    size_t                 elem_size;
    size_t                 align_offset; /* the place in an object that is aligned */
    size_t                 alignment;    /* a power of two */
    int                    malloc_safe;  /* log nothing while growing */
    unsigned               elems_per_chunk;
    size_t                 max_chunk_size;
    unsigned               max_elems;   /* UINT_MAX for no limit */
    double                 grow_factor; /* of each chunk over the one before; at least 1 */
    const ucs_mpool_ops_t *ops;         /* must outlive the pool */
    const char            *name;
} ucs_mpool_params_t;

/* Sets defaults for all but elem_size and ops. */
void ucs_mpool_params_reset(ucs_mpool_params_t *params);

ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *mp);

/* Frees every object; with leak_check, warns if some were still in use. */
void ucs_mpool_cleanup(ucs_mpool_t *mp, int leak_check);

const char *ucs_mpool_name(ucs_mpool_t *mp);

void *ucs_mpool_priv(ucs_mpool_t *mp);

/* Whether max_elems objects are in use. */
int ucs_mpool_is_empty(ucs_mpool_t *mp);

/* NULL at max_elems or without memory. */
void *ucs_mpool_get(ucs_mpool_t *mp);

void ucs_mpool_put(void *obj);

/* Adds a chunk of about num_elems objects, as far as the limits allow. */
void ucs_mpool_grow(ucs_mpool_t *mp, unsigned num_elems);

/* The slow half of ucs_mpool_get(). */
void *ucs_mpool_get_grow(ucs_mpool_t *mp);

/* Chunk operations on the heap. */
ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);
void         ucs_mpool_chunk_free(ucs_mpool_t *mp, void *chunk);

/* The same, asking for transparent huge pages where a chunk would fill one. */
ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);
void         ucs_mpool_hugetlb_free(ucs_mpool_t *mp, void *chunk);

END_C_DECLS

#endif
