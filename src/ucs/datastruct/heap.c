/* The pairing heap: a tree in which no child's key is below its parent's. */
#include <ucs/datastruct/heap.h>

static void ucs_heap_attach(ucs_heap_elem_t **link, ucs_heap_elem_t *elem)
{
    *link = elem;
    if (elem != NULL) {
        elem->link = link;
    }
}

/* Joins two trees, of which either may be NULL. The roots' siblings are ignored. */
static ucs_heap_elem_t *ucs_heap_meld(ucs_heap_elem_t *a, ucs_heap_elem_t *b)
{
    ucs_heap_elem_t *parent, *child;

    if ((a == NULL) || (b == NULL)) {
        return (a != NULL) ? a : b;
    }

    parent = (b->key < a->key) ? b : a;
    child  = (parent == a) ? b : a;
    ucs_heap_attach(&child->sibling, parent->child);
    ucs_heap_attach(&parent->child, child);
    return parent;
}

/* Joins siblings in pairs, then the pairs from last to first, which keeps the tree shallow. */
static ucs_heap_elem_t *ucs_heap_meld_siblings(ucs_heap_elem_t *first)
{
    ucs_heap_elem_t *pairs = NULL, *tree = NULL;

    while (first != NULL) {
        ucs_heap_elem_t *second = first->sibling;
        ucs_heap_elem_t *rest   = (second != NULL) ? second->sibling : NULL;
        ucs_heap_elem_t *pair   = ucs_heap_meld(first, second);

        pair->sibling = pairs;
        pairs         = pair;
        first         = rest;
    }

    while (pairs != NULL) {
        ucs_heap_elem_t *pair = pairs;

        pairs         = pair->sibling;
        pair->sibling = NULL;
        tree          = ucs_heap_meld(tree, pair);
    }
    return tree;
}

void ucs_heap_insert(ucs_heap_t *heap, ucs_heap_elem_t *elem)
{
    elem->child   = NULL;
    elem->sibling = NULL;
    ucs_heap_attach(&heap->min, ucs_heap_meld(heap->min, elem));
}

void ucs_heap_remove(ucs_heap_t *heap, ucs_heap_elem_t *elem)
{
    ucs_heap_attach(elem->link, elem->sibling);
    ucs_heap_attach(&heap->min, ucs_heap_meld(heap->min, ucs_heap_meld_siblings(elem->child)));
}
