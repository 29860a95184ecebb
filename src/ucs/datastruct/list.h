/* An intrusive, circular, doubly linked list. The head is a link that belongs to no element.
 * Nothing here allocates or locks. */

#ifndef UCS_DATASTRUCT_LIST_H
#define UCS_DATASTRUCT_LIST_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef struct ucs_list_link {
    struct ucs_list_link *prev;
    struct ucs_list_link *next;
} ucs_list_link_t;

/* clang-format off */
#define UCS_LIST_INITIALIZER(_prev, _next) {(_prev), (_next)}
/* clang-format on */

/* Defines an empty list. */
#define UCS_LIST_HEAD(_name) ucs_list_link_t _name = UCS_LIST_INITIALIZER(&(_name), &(_name))

static inline void ucs_list_head_init(ucs_list_link_t *head)
{
    head->prev = head;
    head->next = head;
}

/* Puts link between prev and next, dropping whatever lay between them. */
static inline void ucs_list_insert_replace(ucs_list_link_t *prev, ucs_list_link_t *next,
                                           ucs_list_link_t *link)
{
    prev->next = link;
    link->prev = prev;
    link->next = next;
    next->prev = link;
}

static inline void ucs_list_replace(ucs_list_link_t *old_link, ucs_list_link_t *link)
{
    ucs_list_insert_replace(old_link->prev, old_link->next, link);
}

static inline void ucs_list_insert_after(ucs_list_link_t *pos, ucs_list_link_t *link)
{
    ucs_list_insert_replace(pos, pos->next, link);
}

static inline void ucs_list_insert_before(ucs_list_link_t *pos, ucs_list_link_t *link)
{
    ucs_list_insert_replace(pos->prev, pos, link);
}

static inline void ucs_list_add_head(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_after(head, link);
}

static inline void ucs_list_add_tail(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_before(head, link);
}

/* Leaves the link's own pointers stale. */
static inline void ucs_list_del(ucs_list_link_t *link)
{
    link->next->prev = link->prev;
    link->prev->next = link->next;
}

/* Leaves the link pointing to itself, so that it reads as empty and can be deleted again. */
static inline void ucs_list_del_init(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

static inline int ucs_list_is_empty(const ucs_list_link_t *head)
{
    return head->next == head;
}

static inline int ucs_list_is_first(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return head->next == link;
}

static inline int ucs_list_is_last(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return head->prev == link;
}

static inline int ucs_list_is_only(const ucs_list_link_t *head, const ucs_list_link_t *link)
{
    return (head->next == link) && (head->prev == link);
}

/* Appends the elements of another list, whose head must be initialized again before reuse. */
static inline void ucs_list_splice_tail(ucs_list_link_t *head, ucs_list_link_t *other)
{
    if (!ucs_list_is_empty(other)) {
        head->prev->next  = other->next;
        other->next->prev = head->prev;
        other->prev->next = head;
        head->prev        = other->prev;
    }
}

/* Makes `head`, which need not be initialized, the list of all that `other` held. */
static inline void ucs_list_move_all(ucs_list_link_t *head, ucs_list_link_t *other)
{
    ucs_list_head_init(head);
    ucs_list_splice_tail(head, other);
    ucs_list_head_init(other);
}

/* Walks the whole list. */
static inline unsigned long ucs_list_length(ucs_list_link_t *head)
{
    const ucs_list_link_t *link;
    unsigned long          length = 0;

    for (link = head->next; link != head; link = link->next) {
        ++length;
    }
    return length;
}

/* The element next to a link, or at an end of a list. It must exist. */
#define ucs_list_next(_link, _type, _member) ucs_container_of((_link)->next, _type, _member)
#define ucs_list_prev(_link, _type, _member) ucs_container_of((_link)->prev, _type, _member)
#define ucs_list_head(_head, _type, _member) ucs_list_next(_head, _type, _member)
#define ucs_list_tail(_head, _type, _member) ucs_list_prev(_head, _type, _member)

/* Removes and returns the first element, which must exist. */
#define ucs_list_extract_head(_head, _type, _member)       \
    ({                                                     \
        ucs_list_link_t *ucs_list_first_ = (_head)->next;  \
        ucs_list_del(ucs_list_first_);                     \
        ucs_container_of(ucs_list_first_, _type, _member); \
    })

/* A loop ends on a would-be element around the head. That is no object and may be misaligned, so
 * the loops convert by address and never access it as an element. */
#define UCS_LIST_OFFSET_(_elem, _member) ucs_offsetof(ucs_typeof(*(_elem)), _member)
#define UCS_LIST_LINK_(_elem, _member) \
    ((ucs_list_link_t *)UCS_PTR_BYTE_OFFSET(_elem, UCS_LIST_OFFSET_(_elem, _member)))
#define UCS_LIST_AFTER_(_link, _elem, _member) \
    ((ucs_typeof(&*(_elem)))UCS_PTR_BYTE_OFFSET((_link)->next, -UCS_LIST_OFFSET_(_elem, _member)))

/* Points _elem at each element in turn. The body must not remove it. */
#define ucs_list_for_each(_elem, _head, _member)           \
    for ((_elem) = UCS_LIST_AFTER_(_head, _elem, _member); \
         UCS_LIST_LINK_(_elem, _member) != (_head);        \
         (_elem) = UCS_LIST_AFTER_(&(_elem)->_member, _elem, _member))

/* The same, but the body may remove _elem (and no other element). _next is scratch. */
#define ucs_list_for_each_safe(_elem, _next, _head, _member)                \
    for ((_elem) = UCS_LIST_AFTER_(_head, _elem, _member);                  \
         (UCS_LIST_LINK_(_elem, _member) != (_head)) &&                     \
         ((_next) = UCS_LIST_AFTER_(&(_elem)->_member, _elem, _member), 1); \
         (_elem) = (_next))

END_C_DECLS

#endif
