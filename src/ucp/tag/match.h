/* A match queue pairs receives with messages by tag and mask, oldest first. It knows nothing of
 * workers or data, and has no lock.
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

typedef struct {
    ucs_list_link_t list;
    uint64_t        key; /* the tag under the mask */
} ucp_match_node_t;

/* Nodes with equal keys stay in the order of their insertion. */
typedef struct {
    uint64_t         mask;
    ucs_list_link_t *buckets;
    unsigned         order; /* there are 2^order buckets */
    size_t           count;
    uint64_t         next_serial; /* of messages: all older ones are here */
    ucs_list_link_t  only_bucket;
} ucp_match_index_t;

typedef struct {
    ucp_match_node_t   node;
    uint64_t           mask;
    uint64_t           serial; /* 0 while in the plain list */
    ucp_match_index_t *index;  /* once it has a serial; NULL if its mask has none */
} ucp_match_recv_t;

typedef struct {
    ucs_list_link_t  list;
    uint64_t         tag;
    uint64_t         serial;
    ucp_match_node_t nodes[UCP_MATCH_MESSAGE_MASKS];
} ucp_match_message_t;

typedef struct {
    ucs_list_link_t plain_recvs; /* all newer than those that have a serial */
    size_t          num_aged_recvs;
    ucs_list_link_t messages;
    uint64_t        serial;
    unsigned        num_recv_indexes, num_message_indexes;

    ucs_list_link_t   odd_recvs; /* with a serial, but no index */
    ucp_match_index_t recv_indexes[UCP_MATCH_RECV_MASKS];
    ucp_match_index_t message_indexes[UCP_MATCH_MESSAGE_MASKS];
} ucp_match_queue_t;

void ucp_match_init(ucp_match_queue_t *queue);

/* Touches no entry. */
void ucp_match_cleanup(ucp_match_queue_t *queue);

static inline void ucp_match_post(ucp_match_queue_t *queue, ucp_match_recv_t *recv, uint64_t tag,
                                  uint64_t mask)
{
    recv->node.key = tag & mask;
    recv->mask     = mask;
    recv->serial   = 0;
    ucs_list_add_tail(&queue->plain_recvs, &recv->node.list);
}

void ucp_match_unpost(ucp_match_queue_t *queue, ucp_match_recv_t *recv);

ucp_match_recv_t *ucp_match_search_recvs(ucp_match_queue_t *queue, uint64_t tag);

/* Removes and returns the oldest receive that takes this tag, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_match_recv_t *ucp_match_take_recv(ucp_match_queue_t *queue,
                                                                 uint64_t           tag)
{
    if (ucs_likely((queue->num_aged_recvs == 0) && !ucs_list_is_empty(&queue->plain_recvs))) {
        ucp_match_recv_t *recv = ucs_list_head(&queue->plain_recvs, ucp_match_recv_t, node.list);

        if (ucs_likely((tag & recv->mask) == recv->node.key)) {
            ucs_list_del(&recv->node.list);
            return recv;
        }
    }
    return ucp_match_search_recvs(queue, tag);
}

static inline void ucp_match_add_message(ucp_match_queue_t *queue, ucp_match_message_t *message,
                                         uint64_t tag)
{
    message->tag    = tag;
    message->serial = ++queue->serial;
    ucs_list_add_tail(&queue->messages, &message->list);
}

void ucp_match_remove_message(ucp_match_queue_t *queue, ucp_match_message_t *message);

ucp_match_message_t *ucp_match_search_messages(ucp_match_queue_t *queue, uint64_t tag,
                                               uint64_t mask);

/* The oldest message that matches, which stays in the queue; or NULL. */
static inline ucp_match_message_t *ucp_match_find_message(ucp_match_queue_t *queue, uint64_t tag,
                                                          uint64_t mask)
{
    return ucs_list_is_empty(&queue->messages) ? NULL : ucp_match_search_messages(queue, tag, mask);
}

END_C_DECLS

#endif
