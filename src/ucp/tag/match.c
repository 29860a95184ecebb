/* The searches that go past the head of a match queue, and the indexes behind them. */
#include "match.h"

#include <stdlib.h>

enum { UCP_MATCH_PLAIN_DEPTH = 8, UCP_MATCH_FIRST_ORDER = 8 };

static ucs_list_link_t *ucp_match_bucket(const ucp_match_index_t *index, uint64_t key)
{
    uint64_t hash = key * UINT64_C(0x9e3779b97f4a7c15);

    /* One multiplication spreads some runs of tags badly, depending on the bits that they vary. */
    hash = (hash ^ (hash >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return &index->buckets[(hash >> 1) >> (63 - index->order)];
}

static void ucp_match_index_init(ucp_match_index_t *index)
{
    *index = (ucp_match_index_t){.buckets = &index->only_bucket};
    ucs_list_head_init(&index->only_bucket);
}

static void ucp_match_free_buckets(ucp_match_index_t *index, ucs_list_link_t *buckets)
{
    if (buckets != &index->only_bucket) {
        free(buckets);
    }
}

/* Without memory, the chains only get longer. */
static UCS_F_NOINLINE void ucp_match_index_grow(ucp_match_index_t *index)
{
    ucs_list_link_t  *old       = index->buckets;
    size_t            old_count = UCS_BIT(index->order);
    unsigned          order     = (index->order == 0) ? UCP_MATCH_FIRST_ORDER : (index->order + 2);
    ucs_list_link_t  *buckets   = malloc(sizeof(*buckets) << order);
    ucp_match_node_t *node, *next;

    if (buckets == NULL) {
        return;
    }

    index->buckets = buckets;
    index->order   = order;
    for (size_t i = 0; i < UCS_BIT(order); ++i) {
        ucs_list_head_init(&buckets[i]);
    }
    for (size_t i = 0; i < old_count; ++i) {
        ucs_list_for_each_safe (node, next, &old[i], list) {
            ucs_list_add_tail(ucp_match_bucket(index, node->key), &node->list);
        }
    }
    ucp_match_free_buckets(index, old);
}

static void ucp_match_index_add(ucp_match_index_t *index, ucp_match_node_t *node)
{
    if (ucs_unlikely(++index->count > UCS_BIT(index->order) / 2)) {
        ucp_match_index_grow(index);
    }
    ucs_list_add_tail(ucp_match_bucket(index, node->key), &node->list);
}

static ucp_match_node_t *ucp_match_index_find(const ucp_match_index_t *index, uint64_t tag)
{
    uint64_t          key    = tag & index->mask;
    ucs_list_link_t  *bucket = ucp_match_bucket(index, key);
    ucp_match_node_t *node;

    ucs_list_for_each (node, bucket, list) {
        if (node->key == key) {
            return node;
        }
    }
    return NULL;
}

/* The index for a mask, which may be a new or an emptied one; or NULL if all are in use. */
static ucp_match_index_t *ucp_match_index_get(ucp_match_index_t *indexes, unsigned *count_p,
                                              unsigned max, uint64_t mask)
{
    ucp_match_index_t *spare = NULL;

    for (unsigned i = 0; i < *count_p; ++i) {
        if (indexes[i].mask == mask) {
            return &indexes[i];
        }
        spare = (indexes[i].count == 0) ? &indexes[i] : spare;
    }

    if ((spare == NULL) && (*count_p < max)) {
        spare = &indexes[(*count_p)++];
    }
    if (spare != NULL) {
        spare->mask        = mask;
        spare->next_serial = 0;
    }
    return spare;
}

/* Receives. */

static void ucp_match_age_recvs(ucp_match_queue_t *queue)
{
    ucp_match_index_t *index = NULL;
    ucp_match_recv_t  *recv, *next;

    ucs_list_for_each_safe (recv, next, &queue->plain_recvs, node.list) {
        if ((index == NULL) || (index->mask != recv->mask)) {
            index = ucp_match_index_get(queue->recv_indexes, &queue->num_recv_indexes,
                                        UCP_MATCH_RECV_MASKS, recv->mask);
        }

        recv->serial = ++queue->serial;
        recv->index  = index;
        ++queue->num_aged_recvs;
        if (index != NULL) {
            ucp_match_index_add(index, &recv->node);
        } else {
            ucs_list_add_tail(&queue->odd_recvs, &recv->node.list);
        }
    }
    ucs_list_head_init(&queue->plain_recvs);
}

static ucp_match_recv_t *ucp_match_find_aged(ucp_match_queue_t *queue, uint64_t tag)
{
    ucp_match_recv_t *oldest = NULL, *recv;

    for (unsigned i = 0; i < queue->num_recv_indexes; ++i) {
        ucp_match_node_t *node = ucp_match_index_find(&queue->recv_indexes[i], tag);

        if (node != NULL) {
            recv   = ucs_container_of(node, ucp_match_recv_t, node);
            oldest = ((oldest == NULL) || (recv->serial < oldest->serial)) ? recv : oldest;
        }
    }

    ucs_list_for_each (recv, &queue->odd_recvs, node.list) {
        if ((oldest != NULL) && (recv->serial > oldest->serial)) {
            break;
        }
        if ((tag & recv->mask) == recv->node.key) {
            return recv;
        }
    }
    return oldest;
}

static ucp_match_recv_t *ucp_match_find_plain(ucp_match_queue_t *queue, uint64_t tag)
{
    unsigned          depth = 0;
    ucp_match_recv_t *recv;

    ucs_list_for_each (recv, &queue->plain_recvs, node.list) {
        if ((tag & recv->mask) == recv->node.key) {
            return recv;
        }
        if (++depth > UCP_MATCH_PLAIN_DEPTH) {
            ucp_match_age_recvs(queue);
            return ucp_match_find_aged(queue, tag);
        }
    }
    return NULL;
}

void ucp_match_unpost(ucp_match_queue_t *queue, ucp_match_recv_t *recv)
{
    ucs_list_del(&recv->node.list);
    if (recv->serial == 0) {
        return;
    }

    if (recv->index != NULL) {
        --recv->index->count;
    }
    if (--queue->num_aged_recvs == 0) {
        queue->num_recv_indexes = 0;
    }
}

ucp_match_recv_t *ucp_match_search_recvs(ucp_match_queue_t *queue, uint64_t tag)
{
    ucp_match_recv_t *recv = (queue->num_aged_recvs > 0) ? ucp_match_find_aged(queue, tag) : NULL;

    if (recv == NULL) {
        recv = ucp_match_find_plain(queue, tag);
    }
    if (recv != NULL) {
        ucp_match_unpost(queue, recv);
    }
    return recv;
}

/* Messages. */

static ucp_match_message_t *ucp_match_message_at(ucs_list_link_t *link)
{
    return ucs_container_of(link, ucp_match_message_t, list);
}

/* Adds the messages that have come since the index was last used, then looks. */
static ucp_match_message_t *ucp_match_find_indexed(ucp_match_queue_t *queue,
                                                   ucp_match_index_t *index, uint64_t tag)
{
    size_t            number = index - queue->message_indexes;
    ucs_list_link_t  *link   = (index->count == 0) ? &queue->messages : queue->messages.prev;
    ucp_match_node_t *node;

    while ((link != &queue->messages) &&
           (ucp_match_message_at(link)->serial >= index->next_serial)) {
        link = link->prev;
    }
    for (link = link->next; link != &queue->messages; link = link->next) {
        node      = &ucp_match_message_at(link)->nodes[number];
        node->key = ucp_match_message_at(link)->tag & index->mask;
        ucp_match_index_add(index, node);
    }
    index->next_serial = queue->serial + 1;

    node = ucp_match_index_find(index, tag);
    return (node != NULL) ? ucs_container_of(node - number, ucp_match_message_t, nodes[0]) : NULL;
}

ucp_match_message_t *ucp_match_search_messages(ucp_match_queue_t *queue, uint64_t tag,
                                               uint64_t mask)
{
    /* A queue that has needed an index is likely to need it again. */
    size_t               depth = (queue->num_message_indexes > 0) ? 1 : UCP_MATCH_PLAIN_DEPTH;
    ucp_match_message_t *message;
    ucp_match_index_t   *index;

    ucs_list_for_each (message, &queue->messages, list) {
        if (((message->tag ^ tag) & mask) == 0) {
            return message;
        }
        if (--depth == 0) {
            index = ucp_match_index_get(queue->message_indexes, &queue->num_message_indexes,
                                        UCP_MATCH_MESSAGE_MASKS, mask);
            if (index != NULL) {
                return ucp_match_find_indexed(queue, index, tag);
            }
            depth = SIZE_MAX;
        }
    }
    return NULL;
}

void ucp_match_remove_message(ucp_match_queue_t *queue, ucp_match_message_t *message)
{
    ucs_list_del(&message->list);
    for (unsigned i = 0; i < queue->num_message_indexes; ++i) {
        if (message->serial < queue->message_indexes[i].next_serial) {
            ucs_list_del(&message->nodes[i].list);
            --queue->message_indexes[i].count;
        }
    }
    if (ucs_list_is_empty(&queue->messages)) {
        queue->num_message_indexes = 0;
    }
}

void ucp_match_init(ucp_match_queue_t *queue)
{
    *queue = (ucp_match_queue_t){0};
    ucs_list_head_init(&queue->plain_recvs);
    ucs_list_head_init(&queue->odd_recvs);
    ucs_list_head_init(&queue->messages);
    for (unsigned i = 0; i < UCP_MATCH_RECV_MASKS; ++i) {
        ucp_match_index_init(&queue->recv_indexes[i]);
    }
    for (unsigned i = 0; i < UCP_MATCH_MESSAGE_MASKS; ++i) {
        ucp_match_index_init(&queue->message_indexes[i]);
    }
}

void ucp_match_cleanup(ucp_match_queue_t *queue)
{
    for (unsigned i = 0; i < UCP_MATCH_RECV_MASKS; ++i) {
        ucp_match_free_buckets(&queue->recv_indexes[i], queue->recv_indexes[i].buckets);
    }
    for (unsigned i = 0; i < UCP_MATCH_MESSAGE_MASKS; ++i) {
        ucp_match_free_buckets(&queue->message_indexes[i], queue->message_indexes[i].buckets);
    }
}
