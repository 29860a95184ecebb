/* A match queue pairs receives with messages by tag and source under a mask, oldest first. It knows
 * nothing of workers or data, and has no lock.
 *
 * Both sides start as plain lists, which is fastest while matches are near the head. Once a search
 * goes further, the entries are indexed by a hash for each mask in use. */
#ifndef UCP_MATCH_H
#define UCP_MATCH_H

#include <ucs/datastruct/list.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* Entries under further masks are searched one by one. */
enum { UCP_MATCH_RECV_MASKS = 8, UCP_MATCH_MESSAGE_MASKS = 4 };

/* What a message shows, what a receive wants, or the mask between the two. A source is a well-mixed
 * 64-bit number or 0, and its mask is all ones or 0. */
typedef struct {
    uint64_t tag;
    uint64_t source;
} ucp_match_bits_t;

/* One word stands for both parts. Two sources are taken for each other only where their random
 * difference equals that of the tags, which is no likelier than that they are equal. */
static UCS_F_ALWAYS_INLINE uint64_t ucp_match_key(ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    return (bits.tag & mask.tag) ^ (bits.source & mask.source);
}

static UCS_F_ALWAYS_INLINE int ucp_match_same(ucp_match_bits_t a, ucp_match_bits_t b)
{
    return (a.tag == b.tag) && (a.source == b.source);
}

typedef struct {
    ucs_list_link_t list;
    uint64_t        key;
} ucp_match_node_t;

/* Nodes with equal keys stay in the order of their insertion. */
typedef struct {
    ucp_match_bits_t mask;
    ucs_list_link_t *buckets;
    size_t           num_buckets; /* 1, or a prime */
    uint64_t         reciprocal;  /* UINT64_MAX / num_buckets */
    size_t           count;

    ucs_list_link_t only_bucket;
} ucp_match_index_t;

typedef struct {
    ucp_match_node_t   node;
    ucp_match_bits_t   mask;
    uint64_t           serial; /* 0 while in the plain list */
    ucp_match_index_t *index;  /* once it has a serial; NULL if its mask has none */
} ucp_match_recv_t;

typedef struct {
    ucp_match_node_t nodes[UCP_MATCH_MESSAGE_MASKS]; /* from the back, to stay in few cache lines */
    ucs_list_link_t  list;
    ucp_match_bits_t bits;
} ucp_match_message_t;

typedef struct {
    ucs_list_link_t plain_recvs; /* all newer than those that have a serial */
    size_t          num_aged_recvs;
    ucs_list_link_t messages;
    uint64_t        serial;
    unsigned        num_recv_indexes, num_message_indexes;
    unsigned patience; /* times that the messages may run out before their indexes are given up */

    ucs_list_link_t   odd_recvs; /* with a serial, but no index */
    ucp_match_index_t recv_indexes[UCP_MATCH_RECV_MASKS];
    ucp_match_index_t message_indexes[UCP_MATCH_MESSAGE_MASKS];
} ucp_match_queue_t;

/* The key modulo a prime, without a division. A run of tags counted up in one field then has a
 * bucket for each, wherever in the word that field lies. */
static UCS_F_ALWAYS_INLINE ucs_list_link_t *ucp_match_bucket(const ucp_match_index_t *index,
                                                             uint64_t                 key)
{
    /* The quotient may come out one too small. */
    uint64_t quotient = (uint64_t)(((unsigned __int128)key * index->reciprocal) >> 64);
    uint64_t rest     = key - quotient * index->num_buckets;

    return &index->buckets[(rest < index->num_buckets) ? rest : (rest - index->num_buckets)];
}

static UCS_F_ALWAYS_INLINE ucp_match_node_t *ucp_match_index_find(const ucp_match_index_t *index,
                                                                  ucp_match_bits_t         bits)
{
    uint64_t          key    = ucp_match_key(bits, index->mask);
    ucs_list_link_t  *bucket = ucp_match_bucket(index, key);
    ucp_match_node_t *node;

    ucs_list_for_each (node, bucket, list) {
        if (node->key == key) {
            return node;
        }
    }
    return NULL;
}

void ucp_match_index_grow(ucp_match_index_t *index);

static UCS_F_ALWAYS_INLINE void ucp_match_index_add(ucp_match_index_t *index,
                                                    ucp_match_node_t *node, uint64_t key)
{
    if (ucs_unlikely(++index->count > index->num_buckets / 2)) {
        ucp_match_index_grow(index);
    }
    node->key = key;
    ucs_list_add_tail(ucp_match_bucket(index, node->key), &node->list);
}

static inline ucp_match_node_t *ucp_match_node_of(ucp_match_message_t *message, unsigned index)
{
    return &message->nodes[UCP_MATCH_MESSAGE_MASKS - 1 - index];
}

void ucp_match_init(ucp_match_queue_t *queue);

/* Touches no entry. */
void ucp_match_cleanup(ucp_match_queue_t *queue);

static inline void ucp_match_post(ucp_match_queue_t *queue, ucp_match_recv_t *recv,
                                  ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    recv->node.key = ucp_match_key(bits, mask);
    recv->mask     = mask;
    recv->serial   = 0;
    ucs_list_add_tail(&queue->plain_recvs, &recv->node.list);
}

void ucp_match_unindex(ucp_match_queue_t *queue, ucp_match_recv_t *recv);

static UCS_F_ALWAYS_INLINE void ucp_match_unpost(ucp_match_queue_t *queue, ucp_match_recv_t *recv)
{
    ucs_list_del(&recv->node.list);
    if (recv->serial != 0) {
        ucp_match_unindex(queue, recv);
    }
}

/* The oldest receive of all if it takes a message, which is the usual case; or NULL. */
static UCS_F_ALWAYS_INLINE ucp_match_recv_t *ucp_match_peek_recv(ucp_match_queue_t *queue,
                                                                 ucp_match_bits_t   bits)
{
    ucp_match_recv_t *recv = ucs_list_head(&queue->plain_recvs, ucp_match_recv_t, node.list);

    return ((queue->num_aged_recvs == 0) && !ucs_list_is_empty(&queue->plain_recvs) &&
            (ucp_match_key(bits, recv->mask) == recv->node.key))
               ? recv
               : NULL;
}

/* Removes the receive that a peek has given. */
static UCS_F_ALWAYS_INLINE void ucp_match_pop_recv(ucp_match_recv_t *recv)
{
    ucs_list_del(&recv->node.list);
}

ucp_match_recv_t *ucp_match_search_recvs(ucp_match_queue_t *queue, ucp_match_bits_t bits);

/* The oldest receive that takes a message, which stays in the queue; or NULL. */
static UCS_F_ALWAYS_INLINE ucp_match_recv_t *ucp_match_find_recv(ucp_match_queue_t *queue,
                                                                 ucp_match_bits_t   bits)
{
    ucp_match_recv_t *recv = ucp_match_peek_recv(queue, bits);

    if (recv != NULL) {
        return recv;
    }

    /* With one receive at most, there is no other to look at. */
    return ((queue->num_aged_recvs == 0) && (queue->plain_recvs.next == queue->plain_recvs.prev))
               ? NULL
               : ucp_match_search_recvs(queue, bits);
}

static inline int ucp_match_has_messages(const ucp_match_queue_t *queue)
{
    return !ucs_list_is_empty(&queue->messages);
}

static UCS_F_ALWAYS_INLINE void
ucp_match_add_message(ucp_match_queue_t *queue, ucp_match_message_t *message, ucp_match_bits_t bits)
{
    message->bits = bits;
    ucs_list_add_tail(&queue->messages, &message->list);
    for (unsigned i = 0; i < queue->num_message_indexes; ++i) {
        ucp_match_index_add(&queue->message_indexes[i], ucp_match_node_of(message, i),
                            ucp_match_key(bits, queue->message_indexes[i].mask));
    }
}

static UCS_F_ALWAYS_INLINE void ucp_match_remove_message(ucp_match_queue_t   *queue,
                                                         ucp_match_message_t *message)
{
    unsigned num_indexes = queue->num_message_indexes;

    ucs_list_del(&message->list);
    for (unsigned i = 0; i < num_indexes; ++i) {
        ucs_list_del(&ucp_match_node_of(message, i)->list);
        --queue->message_indexes[i].count;
    }
    if ((num_indexes > 0) && !ucp_match_has_messages(queue) && (queue->patience-- == 0)) {
        queue->num_message_indexes = 0;
    }
}

/* For a mask that has no index. */
ucp_match_message_t *ucp_match_search_messages(ucp_match_queue_t *queue, ucp_match_bits_t bits,
                                               ucp_match_bits_t mask);

/* The oldest message that matches, which stays in the queue; or NULL. */
static UCS_F_ALWAYS_INLINE ucp_match_message_t *
ucp_match_find_message(ucp_match_queue_t *queue, ucp_match_bits_t bits, ucp_match_bits_t mask)
{
    for (unsigned i = 0; i < queue->num_message_indexes; ++i) {
        if (ucp_match_same(queue->message_indexes[i].mask, mask)) {
            ucp_match_node_t *node = ucp_match_index_find(&queue->message_indexes[i], bits);

            return (node == NULL) ? NULL
                                  : ucs_container_of(node + i, ucp_match_message_t,
                                                     nodes[UCP_MATCH_MESSAGE_MASKS - 1]);
        }
    }
    return ucp_match_has_messages(queue) ? ucp_match_search_messages(queue, bits, mask) : NULL;
}

END_C_DECLS

#endif
