/* The searches that go past the head of a match queue, and the indexes behind them. */
#include "match.h"

#include <stdlib.h>

enum { UCP_MATCH_PLAIN_DEPTH = 8, UCP_MATCH_FIRST_BUCKETS = 307, UCP_MATCH_PATIENCE = 64 };

static void ucp_match_index_init(ucp_match_index_t *index)
{
    *index = (ucp_match_index_t){
        .buckets = &index->only_bucket, .num_buckets = 1, .reciprocal = UINT64_MAX};
    ucs_list_head_init(&index->only_bucket);
}

static void ucp_match_free_buckets(ucp_match_index_t *index, ucs_list_link_t *buckets)
{
    if (buckets != &index->only_bucket) {
        free(buckets);
    }
}

static int ucp_match_is_prime(size_t number)
{
    for (size_t factor = 2; factor * factor <= number; ++factor) {
        if (number % factor == 0) {
            return 0;
        }
    }
    return 1;
}

/* The sizes keep clear of powers of two, modulo which a tag's fields would fall on each other. */
static size_t ucp_match_next_size(size_t size)
{
    size = (size == 1) ? UCP_MATCH_FIRST_BUCKETS : (4 * size);
    while (!ucp_match_is_prime(size)) {
        ++size;
    }
    return size;
}

/* Without memory, the chains only get longer. */
void ucp_match_index_grow(ucp_match_index_t *index)
{
    ucs_list_link_t  *old       = index->buckets;
    size_t            old_count = index->num_buckets;
    size_t            count     = ucp_match_next_size(old_count);
    ucs_list_link_t  *buckets   = malloc(sizeof(*buckets) * count);
    ucp_match_node_t *node, *next;

    if (buckets == NULL) {
        return;
    }

    index->buckets     = buckets;
    index->num_buckets = count;
    index->reciprocal  = UINT64_MAX / count;
    for (size_t i = 0; i < count; ++i) {
        ucs_list_head_init(&buckets[i]);
    }
    for (size_t i = 0; i < old_count; ++i) {
        ucs_list_for_each_safe (node, next, &old[i], list) {
            ucs_list_add_tail(ucp_match_bucket(index, node->key), &node->list);
        }
    }
    ucp_match_free_buckets(index, old);
}

/* Receives. */

/* The index for a mask, which may be a new or an emptied one; or NULL if all are in use. */
static ucp_match_index_t *ucp_match_recv_index(ucp_match_queue_t *queue, ucp_match_bits_t mask)
{
    ucp_match_index_t *indexes = queue->recv_indexes, *spare = NULL;

    for (unsigned i = 0; i < queue->num_recv_indexes; ++i) {
        if (ucp_match_same(indexes[i].mask, mask)) {
            return &indexes[i];
        }
        spare = (indexes[i].count == 0) ? &indexes[i] : spare;
    }

    if ((spare == NULL) && (queue->num_recv_indexes < UCP_MATCH_RECV_MASKS)) {
        spare = &indexes[queue->num_recv_indexes++];
    }
    if (spare != NULL) {
        spare->mask = mask;
    }
    return spare;
}

static void ucp_match_age_recvs(ucp_match_queue_t *queue)
{
    ucp_match_index_t *index = NULL;
    ucp_match_recv_t  *recv, *next;

    ucs_list_for_each_safe (recv, next, &queue->plain_recvs, node.list) {
        if ((index == NULL) || !ucp_match_same(index->mask, recv->mask)) {
            index = ucp_match_recv_index(queue, recv->mask);
        }

        recv->serial = ++queue->serial;
        recv->index  = index;
        ++queue->num_aged_recvs;
        if (index != NULL) {
            ucp_match_index_add(index, &recv->node, recv->node.key);
        } else {
            ucs_list_add_tail(&queue->odd_recvs, &recv->node.list);
        }
    }
    ucs_list_head_init(&queue->plain_recvs);
}

static ucp_match_recv_t *ucp_match_find_aged(ucp_match_queue_t *queue, ucp_match_bits_t bits)
{
    ucp_match_recv_t *oldest = NULL, *recv;

    for (unsigned i = 0; i < queue->num_recv_indexes; ++i) {
        ucp_match_node_t *node = ucp_match_index_find(&queue->recv_indexes[i], bits);

        if (node != NULL) {
            recv   = ucs_container_of(node, ucp_match_recv_t, node);
            oldest = ((oldest == NULL) || (recv->serial < oldest->serial)) ? recv : oldest;
        }
    }

    ucs_list_for_each (recv, &queue->odd_recvs, node.list) {
        if ((oldest != NULL) && (recv->serial > oldest->serial)) {
            break;
        }
        if (ucp_match_key(bits, recv->mask) == recv->node.key) {
            return recv;
        }
    }
    return oldest;
}

static ucp_match_recv_t *ucp_match_find_plain(ucp_match_queue_t *queue, ucp_match_bits_t bits)
{
    unsigned          depth = 0;
    ucp_match_recv_t *recv;

    ucs_list_for_each (recv, &queue->plain_recvs, node.list) {
        if (ucp_match_key(bits, recv->mask) == recv->node.key) {
            return recv;
        }
        if (++depth > UCP_MATCH_PLAIN_DEPTH) {
            ucp_match_age_recvs(queue);
            return ucp_match_find_aged(queue, bits);
        }
    }
    return NULL;
}

void ucp_match_unindex(ucp_match_queue_t *queue, ucp_match_recv_t *recv)
{
    if (recv->index != NULL) {
        --recv->index->count;
    }
    if (--queue->num_aged_recvs == 0) {
        queue->num_recv_indexes = 0;
    }
}

ucp_match_recv_t *ucp_match_search_recvs(ucp_match_queue_t *queue, ucp_match_bits_t bits)
{
    ucp_match_recv_t *recv = (queue->num_aged_recvs > 0) ? ucp_match_find_aged(queue, bits) : NULL;

    return (recv != NULL) ? recv : ucp_match_find_plain(queue, bits);
}

/* Messages. */

static void ucp_match_index_messages(ucp_match_queue_t *queue, ucp_match_bits_t mask)
{
    unsigned             number = queue->num_message_indexes++;
    ucp_match_index_t   *index  = &queue->message_indexes[number];
    ucp_match_message_t *message;

    /* A queue that has needed an index is likely to need it again after it has run out. */
    queue->patience = UCP_MATCH_PATIENCE;
    index->mask     = mask;
    ucs_list_for_each (message, &queue->messages, list) {
        ucp_match_index_add(index, ucp_match_node_of(message, number),
                            ucp_match_key(message->bits, mask));
    }
}

ucp_match_message_t *ucp_match_search_messages(ucp_match_queue_t *queue, ucp_match_bits_t bits,
                                               ucp_match_bits_t mask)
{
    ucp_match_message_t *message, *found = NULL;
    size_t               depth = 0;

    ucs_list_for_each (message, &queue->messages, list) {
        if (ucp_match_key(message->bits, mask) == ucp_match_key(bits, mask)) {
            found = message;
            break;
        }
        ++depth;
    }

    if (depth > UCP_MATCH_PLAIN_DEPTH) {
        if (queue->num_message_indexes < UCP_MATCH_MESSAGE_MASKS) {
            ucp_match_index_messages(queue, mask);
        } else {
            queue->patience = 0; /* other masks are in use by now */
        }
    }
    return found;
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
