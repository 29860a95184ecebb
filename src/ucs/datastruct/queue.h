/* An intrusive, singly linked FIFO. Not thread-safe. The head points into
 * itself, so it is moved with ucs_queue_splice(), never by copying. */
#ifndef UCS_DATASTRUCT_QUEUE_H
#define UCS_DATASTRUCT_QUEUE_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>

BEGIN_C_DECLS

typedef struct ucs_queue_elem {
    struct ucs_queue_elem *next;
} ucs_queue_elem_t;

typedef struct ucs_queue_head {
    ucs_queue_elem_t  *head;
    ucs_queue_elem_t **ptail; /* the link that holds the terminating NULL */
} ucs_queue_head_t;

static inline void ucs_queue_init(ucs_queue_head_t *queue)
{
    queue->head  = NULL;
    queue->ptail = &queue->head;
}

static inline int ucs_queue_is_empty(const ucs_queue_head_t *queue)
{
    return queue->head == NULL;
}

static inline void ucs_queue_push(ucs_queue_head_t *queue, ucs_queue_elem_t *elem)
{
    elem->next    = NULL;
    *queue->ptail = elem;
    queue->ptail  = &elem->next;
}

static inline void ucs_queue_push_head(ucs_queue_head_t *queue, ucs_queue_elem_t *elem)
{
    if (ucs_queue_is_empty(queue)) {
        queue->ptail = &elem->next;
    }
    elem->next  = queue->head;
    queue->head = elem;
}

/* The oldest element, or NULL. */
static inline ucs_queue_elem_t *ucs_queue_peek(const ucs_queue_head_t *queue)
{
    return queue->head;
}

/* Removes *link, where link is &queue->head or an element's &next. */
static inline ucs_queue_elem_t *ucs_queue_unlink(ucs_queue_head_t *queue, ucs_queue_elem_t **link)
{
    ucs_queue_elem_t *elem = *link;

    *link = elem->next;
    if (elem->next == NULL) {
        queue->ptail = link;
    }
    return elem;
}

/* Removes and returns the oldest element, or NULL. */
static inline ucs_queue_elem_t *ucs_queue_pull(ucs_queue_head_t *queue)
{
    return ucs_queue_is_empty(queue) ? NULL : ucs_queue_unlink(queue, &queue->head);
}

/* Appends all of src to dst, and leaves src empty. */
static inline void ucs_queue_splice(ucs_queue_head_t *dst, ucs_queue_head_t *src)
{
    if (!ucs_queue_is_empty(src)) {
        *dst->ptail = src->head;
        dst->ptail  = src->ptail;
        ucs_queue_init(src);
    }
}

END_C_DECLS

#endif
