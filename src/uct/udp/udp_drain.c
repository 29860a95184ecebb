/* Sees a stack's last bytes off when it has no owner any more: after its interface has gone, and as
 * the process exits. Neither relies on the service thread, nor takes the async lock. */
#include "udp_stack.h"

static uct_udp_stream_t *uct_udp_stream_of(ucs_hash_elem_t *elem)
{
    return ucs_container_of(elem, uct_udp_stream_t, by_key);
}

uct_orphan_state_t uct_udp_stack_drain(uct_udp_stack_t *stack)
{
    uct_orphan_state_t state = UCT_ORPHAN_DRAINED;
    ucs_hash_elem_t   *elem;

    uct_udp_stack_lock(stack);
    uct_udp_stack_turn(stack);
    ucs_hash_for_each (elem, &stack->streams) {
        if (!uct_udp_stream_of(elem)->is_local) {
            state = UCT_ORPHAN_AWAITS_OTHERS;
            break;
        }
        state = UCT_ORPHAN_AWAITS_THIS_PROCESS;
    }
    uct_yield_unlock(&stack->lock);
    return state;
}

/* A link's input is discarded from here on, so that a peer that is exiting too is not kept waiting.
 * An owner on another thread is handed nothing more. */
static void uct_udp_stream_begin_exit(uct_udp_stream_t *stream, ucs_time_t now)
{
    if (stream->state == UCT_UDP_OPEN) {
        if (stream->is_polled) {
            stream->is_polled  = 0;
            stream->owed       = stream->conn->tx.tail;
            stream->give_up_at = uct_drain_deadline(&stream->stack->terms);
            uct_udp_conn_discard_input(stream->conn);
        }

        /* The peer's close may be waiting for the acknowledgement. */
        uct_udp_conn_hasten_ack(stream->conn);
        uct_udp_conn_urge(stream->conn);
    }
    uct_udp_stream_transmit(stream, now);
}

/* A peer in this process will never read what is left. */
static int uct_udp_stream_holds_up_exit(const uct_udp_stream_t *stream, ucs_time_t now)
{
    if ((stream->conn == NULL) || stream->is_local || stream->is_expendable) {
        return 0;
    }
    if ((stream->state == UCT_UDP_OPEN) && (stream->owed == 0)) {
        return (stream->conn->tx.acked < stream->conn->tx.tail) &&
               (now < stream->stack->exit_at + UCT_UDP_BRIEF_DRAIN);
    }
    return uct_udp_stream_owes(stream) || (stream->state == UCT_UDP_DRAINING);
}

int uct_udp_stack_check_at_exit(uct_linger_t *linger, int is_late)
{
    uct_udp_stack_t *stack  = ucs_container_of(linger, uct_udp_stack_t, batcher.linger);
    int              answer = UCT_LINGER_SETTLED;
    ucs_time_t       now    = ucs_time_now();
    int              has_moved_out;
    ucs_hash_elem_t *elem;

    /* A signal has interrupted this thread, which will not go back. It nearly always comes in a
     * system call, where it costs no more than a lost or a repeated datagram. Anywhere else the
     * stack may be half changed, and cannot be used. */
    if (uct_yield_is_mine(&stack->lock)) {
        if (!stack->is_in_kernel) {
            return UCT_LINGER_SETTLED;
        }
        stack->is_in_kernel = 0;
    } else if (!uct_yield_try_lock(&stack->lock)) {
        return UCT_LINGER_LOCKED;
    }

    if (stack->exit_at == 0) {
        stack->exit_at = now;
        ucs_hash_for_each (elem, &stack->streams) {
            uct_udp_stream_begin_exit(uct_udp_stream_of(elem), now);
        }
    }

    uct_udp_stack_turn(stack);
    ucs_hash_for_each (elem, &stack->streams) {
        if (uct_udp_stream_holds_up_exit(uct_udp_stream_of(elem), now)) {
            answer = UCT_LINGER_WAITING;
        }
    }
    has_moved_out = stack->has_moved_out;
    uct_yield_unlock(&stack->lock);
    return ((answer == UCT_LINGER_SETTLED) && has_moved_out)
               ? stack->params.ops->check_moved_at_exit(stack)
               : answer;
}
