/* Puts striped payloads together. Their pieces come in any order, so an assembly keeps the ranges
 * that have arrived, and a piece that overlaps another is refused. */
#include "lane_report.h"
#include "recv.h"
#include "send.h"
#include "stripe.h"

#include <stdlib.h>

/* Each gap between two ranges is a piece that is in flight, or that a lane has lost. */
enum { UCP_ASSEMBLY_MAX_RANGES = 4 * UCP_MAX_LANES * UCP_MAX_LANE_PIECES };

typedef struct {
    size_t start, end;
} ucp_range_t;

struct ucp_assembly {
    ucp_buffer_t *buffer;
    size_t        length, received;
    ucp_range_t  *ranges; /* of whole pieces, in order; no two touch */
    unsigned      num_ranges, max_ranges;
    ucp_op_t     *op; /* that has asked for the payload; or NULL for a put */

    /* A put. */
    ucs_list_link_t list;
    uint64_t        number;
    ucp_put_done_t  done;
    void           *arg;
};

/* Ranges. */

/* The index of the first range that ends after `offset`. */
static unsigned ucp_assembly_find_range(const ucp_assembly_t *assembly, size_t offset)
{
    unsigned index = assembly->num_ranges;

    while ((index > 0) && (assembly->ranges[index - 1].end > offset)) {
        --index;
    }
    return index;
}

static int ucp_assembly_is_vacant(ucp_bundle_t *bundle, const ucp_assembly_t *assembly,
                                  ucp_range_t range)
{
    unsigned index = ucp_assembly_find_range(assembly, range.start);

    ucp_bundle_for_each (member, bundle, UCP_LANES_IN) {
        if ((member->rx.assembly == assembly) && (member->rx.start < range.end) &&
            (member->rx.end > range.start)) {
            return 0;
        }
    }
    return (index == assembly->num_ranges) || (assembly->ranges[index].start >= range.end);
}

/* Sees that every lane could add a range. */
static int ucp_assembly_make_room(ucp_assembly_t *assembly)
{
    unsigned     max = 2 * assembly->num_ranges + UCP_MAX_LANES;
    ucp_range_t *ranges;

    if (assembly->num_ranges + UCP_MAX_LANES <= assembly->max_ranges) {
        return 1;
    }

    ranges = reallocarray(assembly->ranges, max, sizeof(*ranges));
    if (ranges != NULL) {
        assembly->ranges     = ranges;
        assembly->max_ranges = max;
    }
    return ranges != NULL;
}

static void ucp_assembly_add_range(ucp_assembly_t *assembly, ucp_range_t range)
{
    ucp_range_t *from = &assembly->ranges[ucp_assembly_find_range(assembly, range.start)];
    ucp_range_t *to = from, *end = &assembly->ranges[assembly->num_ranges];

    assembly->received += range.end - range.start;
    if ((from > assembly->ranges) && (from[-1].end == range.start)) {
        range.start = (--from)->start;
    }
    if ((to < end) && (to->start == range.end)) {
        range.end = (to++)->end;
    }

    /* The new range takes the place of those that it has joined. */
    memmove(from + 1, to, (end - to) * sizeof(*to));
    *from = range;
    assembly->num_ranges += 1 - (to - from);
}

/* An assembly's life. */

static ucp_assembly_t *ucp_assembly_new(ucp_buffer_t *buffer, size_t length)
{
    ucp_assembly_t *assembly = malloc(sizeof(*assembly));

    if (assembly != NULL) {
        *assembly = (ucp_assembly_t){.buffer = buffer, .length = length};
    }
    return assembly;
}

void ucp_assembly_stop_member(ucp_member_t *member)
{
    if (member->rx.assembly != NULL) {
        member->rx.assembly = NULL;
        ucp_buffer_finish(&member->rx.piece);
        ucp_buffer_init(&member->rx.piece, NULL, 0); /* which drops the rest of the piece */
    }
}

static void ucp_assembly_free(ucp_bundle_t *bundle, ucp_assembly_t *assembly)
{
    ucp_bundle_for_each (member, bundle, UCP_LANES_IN) {
        if (member->rx.assembly == assembly) {
            ucp_assembly_stop_member(member);
        }
    }
    free(assembly->ranges);
    free(assembly);
}

void ucp_assembly_on_op_end(ucp_op_t *op)
{
    op->counts_as &= ~UCP_OP_ASSEMBLY;
    ucp_assembly_free(op->session->bundle, op->pieces.assembly);
}

static void ucp_assembly_finish_op(ucp_op_t *op)
{
    ucp_assembly_on_op_end(op);
    if (op->proto->is_access) {
        ucp_session_t *session = op->session;

        ucp_op_complete(op, op->buffer.status);
        ucp_send_retry(session);
        return;
    }

    /* The sender waits for the acknowledgements. A receipt follows them, and holds the receive back
     * until it has left, so one is sent even if the sender has asked for none. */
    ucp_op_drop_id(op);
    ucp_op_move(op, UCP_OP_RECEIVING);
    ucp_send_receipt(op);
}

/* Puts. */

static void ucp_assembly_end_put(ucp_bundle_t *bundle, ucp_assembly_t *put, ucs_status_t aborted)
{
    ucp_put_done_t done = put->done;
    void          *arg  = put->arg;

    ucs_list_del(&put->list);
    ucp_assembly_free(bundle, put);
    done(bundle->session, arg, aborted);
}

static void ucp_assembly_end_whole_puts(ucp_bundle_t *bundle)
{
    while (!ucs_list_is_empty(&bundle->rx.puts)) {
        ucp_assembly_t *put = ucs_list_head(&bundle->rx.puts, ucp_assembly_t, list);

        if (put->received < put->length) {
            return;
        }
        ucp_assembly_end_put(bundle, put, UCS_OK);
    }
}

static ucp_assembly_t *ucp_assembly_find_put(ucp_bundle_t *bundle, uint64_t number)
{
    ucp_assembly_t *put;

    ucs_list_for_each (put, &bundle->rx.puts, list) {
        if (put->number == number) {
            return put;
        }
    }
    return NULL;
}

int ucp_assembly_expect_put(ucp_session_t *session, ucp_buffer_t *buffer, size_t length,
                            ucp_put_done_t done, void *arg)
{
    ucp_bundle_t   *bundle = ucp_bundle_get(session);
    ucp_assembly_t *put;

    /* Those that the peer is giving up are off its own count, hence the margin. */
    if ((bundle == NULL) || (length == 0) ||
        (ucs_list_length(&bundle->rx.puts) >= 2 * UCP_MAX_STRIPED_PUTS)) {
        return 0;
    }

    put = ucp_assembly_new(buffer, length);
    if (put == NULL) {
        ucp_recv_out_of_memory(session);
        return 0;
    }

    put->number = ++bundle->rx.num_puts;
    put->done   = done;
    put->arg    = arg;
    ucs_list_add_tail(&bundle->rx.puts, &put->list);
    ucp_bundle_tell(bundle, UCP_LANE_PUT_HEARD, put->number, 0);
    return 1;
}

void ucp_assembly_on_put_given_up(ucp_bundle_t *bundle, uint64_t number)
{
    ucp_assembly_t *put = ucp_assembly_find_put(bundle, number);

    /* The answer has the peer end the puts behind this one before their receipts come. */
    if (put != NULL) {
        ucp_bundle_tell(bundle, UCP_LANE_PUT_HEARD, number, 0);
        ucp_assembly_end_put(bundle, put, UCS_ERR_CANCELED);
        ucp_assembly_end_whole_puts(bundle);
    }
}

void ucp_assembly_stop(ucp_bundle_t *bundle)
{
    while (!ucs_list_is_empty(&bundle->rx.puts)) {
        ucp_assembly_end_put(bundle, ucs_list_head(&bundle->rx.puts, ucp_assembly_t, list),
                             bundle->session->end.status);
    }
}

/* Pieces. */

/* A piece that its sender has broken off is acknowledged too, as acknowledgements go by order. */
static void ucp_assembly_piece_done(ucp_lane_t *lane, void *arg, ucs_status_t status)
{
    ucp_member_t   *member   = arg;
    ucp_assembly_t *assembly = (status == UCS_OK) ? member->rx.assembly : NULL;

    if (assembly != NULL) {
        ucp_assembly_add_range(assembly, (ucp_range_t){member->rx.start, member->rx.end});
        ucp_member_count(member, UCP_LANE_STAT_RX_BYTES, member->rx.end - member->rx.start);
        if (assembly->buffer->status == UCS_OK) {
            assembly->buffer->status = member->rx.piece.status;
        }
    }
    ucp_assembly_stop_member(member);
    ucp_member_tell(member, UCP_LANE_ACK);

    /* A program that has all of the payload may call _exit(), which must not fail the sender. */
    if ((assembly != NULL) && (assembly->received == assembly->length) &&
        (lane->session->state == UCP_SESSION_OPEN)) {
        ucp_send_push(lane->session);
    }

    if ((assembly != NULL) && (assembly->op == NULL)) {
        ucp_assembly_end_whole_puts(member->bundle);
    } else if ((assembly != NULL) && (assembly->received == assembly->length)) {
        ucp_assembly_finish_op(assembly->op);
    }
}

/* Finds the assembly that a piece names, or NULL if that is over: a forced close at either end
 * leaves pieces in flight. Returns whether the peer may have sent such a piece. */
static int ucp_assembly_find(ucp_bundle_t *bundle, ucp_lane_verb_t verb, uint64_t name,
                             ucp_assembly_t **assembly_p)
{
    ucp_session_t *session = bundle->session;
    ucp_op_t      *op;

    *assembly_p = NULL;
    if (verb == UCP_LANE_PUT_PIECE) {
        *assembly_p = ucp_assembly_find_put(bundle, name);
        return (name > 0) && (name <= bundle->rx.num_puts);
    }

    op = ucp_op_lookup(session, name);
    if (op == NULL) {
        return ucs_id_table_is_stale(&session->worker->op_ids, name);
    }
    if ((op->state != UCP_OP_AWAIT_DATA) || (op->buffer.kind == UCP_BUFFER_GENERIC) ||
        (!(op->counts_as & UCP_OP_ASSEMBLY) && (op->pieces.received > 0))) {
        return 0;
    }

    if (!(op->counts_as & UCP_OP_ASSEMBLY)) {
        op->pieces.assembly = ucp_assembly_new(&op->buffer, op->pieces.length);
        if (op->pieces.assembly == NULL) {
            ucp_recv_out_of_memory(session);
            return 1;
        }
        op->pieces.assembly->op = op;
        op->counts_as |= UCP_OP_ASSEMBLY;
    }
    *assembly_p = op->pieces.assembly;
    return 1;
}

static int ucp_assembly_accept(ucp_member_t *member, ucp_assembly_t *assembly, uint64_t offset,
                               uint64_t length)
{
    if ((offset > assembly->length) || (length > assembly->length - offset) ||
        (assembly->num_ranges >= UCP_ASSEMBLY_MAX_RANGES) ||
        !ucp_assembly_is_vacant(member->bundle, assembly, (ucp_range_t){offset, offset + length})) {
        return 0;
    }

    if (!ucp_assembly_make_room(assembly)) {
        ucp_recv_out_of_memory(member->bundle->session);
        return 1;
    }

    member->rx.assembly = assembly;
    member->rx.start    = offset;
    member->rx.end      = offset + length;
    if (assembly->buffer->status == UCS_OK) {
        ucp_buffer_cut(assembly->buffer, offset, length, &member->rx.piece);
    }
    return 1;
}

int ucp_assembly_on_piece(ucp_member_t *member, const uint8_t *head)
{
    uint64_t        length = ucs_load_le64(head + UCP_LANE_LENGTH);
    ucp_assembly_t *assembly;

    if ((head[UCP_LANE_VERB] > UCP_LANE_PUT_PIECE) || (length == 0) ||
        !ucp_lane_can_expect(member->lane, length, 0) ||
        !ucp_assembly_find(member->bundle, head[UCP_LANE_VERB], ucs_load_le64(head + UCP_LANE_NAME),
                           &assembly) ||
        ((assembly != NULL) &&
         !ucp_assembly_accept(member, assembly, ucs_load_le64(head + UCP_LANE_OFFSET), length))) {
        return 0;
    }

    ucp_lane_expect(member->lane, &member->rx.piece, length, NULL, 0, ucp_assembly_piece_done,
                    member);
    return 1;
}
