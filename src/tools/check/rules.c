/* The rules that every link must keep. No rule depends on how fast anything is: each wait ends as
 * soon as its condition holds, and fails only after nothing at all has happened for a long time. */
#include "agent.h"

enum {
    CHECK_BURST     = 16, /* frames that fit any path at once, if they are small */
    CHECK_ROUNDS    = 20,
    CHECK_STREAM    = 3000,
    CHECK_CROSSINGS = 5
};

/* Seconds for which a state must last to count as settled. */
#define CHECK_SETTLED 0.03

static const char check_needs_peer[] = "it reaches no other process";

static void check_open(check_agent_t *a, check_agent_t *b, unsigned flags, check_mode_t mode)
{
    check_order(a, check_node_open, flags);
    check_set_mode(a, mode);
    if (b != a) {
        check_order(b, check_node_open, flags);
        check_set_mode(b, mode);
    }
}

static void check_await_link(const check_agent_t *a, const check_agent_t *b)
{
    CHECK_AWAIT(a->node.is_open && b->node.is_open, NULL,
                "the link never opened for the side that %s",
                a->node.is_open ? "accepted it" : "asked for it");
}

void check_connect(check_agent_t *a, check_agent_t *b)
{
    check_open(a, b, 0, CHECK_POLL);
    check_order(a, check_node_connect, 0);
    check_await_link(a, b);
}

/* Starts a rule's next scene, with new processes. */
static void check_restart(check_agent_t **a_p, check_agent_t **b_p)
{
    check_agents_finish();
    check_agents_start(check_subject.is_loop, a_p, b_p);
}

/* Waits until all that `from` was told to send is there. `when` completes the message. */
static void check_await_frames(const check_agent_t *from, const char *rule, const char *when)
{
    const check_node_t *sender = &from->node, *receiver = &from->peer->node;

    for (check_wait_t wait = {0}; receiver->received != sender->wanted;) {
        if (check_wait_on(&wait) &&
            (!receiver->has_ended || (receiver->received == sender->wanted))) {
            continue;
        }

        if (receiver->received == sender->sent) {
            check_fail(NULL, "the sender never heard that there was room again%s", when);
        }
        if (receiver->has_ended) {
            check_fail(NULL, "the link ended with only %u of %u frames delivered%s",
                       receiver->received, sender->sent, when);
        }
        check_fail(rule, "frame %u (%zu bytes) never arrived%s", receiver->received,
                   check_frame_length(sender->sizes, receiver->received, sender->max_frame), when);
    }
}

static void check_exchange(check_agent_t *from, long count, const char *rule, const char *when)
{
    check_order(from, check_node_send, count);
    check_await_frames(from, rule, when);
}

/* Sends to a peer that makes no call until the link takes no more, even with the sender's progress.
 * On a loop that progress would be the peer's too. */
static void check_fill(check_agent_t *from)
{
    unsigned sent;

    from->node.sizes = CHECK_SIZES_MIXED;
    check_set_mode(from->peer, CHECK_STILL);
    check_order(from, check_node_send, CHECK_UNTIL_FULL);
    do {
        sent = from->node.sent;
        check_pause(CHECK_SETTLED);
    } while (from->node.sent != sent);
    check_order(from, check_node_send, 0);
}

static void check_await_left(const check_agent_t *from)
{
    CHECK_AWAIT((from->node.sent == from->node.wanted) && !from->node.is_holding, NULL,
                "a frame was held, and the sender never heard that it had left");
}

static void check_await_end(const check_agent_t *agent, const char *cause)
{
    CHECK_AWAIT(agent->node.has_ended, NULL, "the link did not end when %s", cause);
    if ((agent->node.status >= UCS_OK) || (agent->node.reason[0] == '\0')) {
        check_fail(NULL, "the link ended with no error or no reason when %s", cause);
    }
}

const char *check_rule_connect(check_agent_t *a, check_agent_t *b)
{
    /* The handshake is the service thread's. */
    check_open(a, b, 0, CHECK_POLL);
    if (b != a) {
        check_set_mode(b, CHECK_STILL);
    }
    check_order(a, check_node_connect, 0);
    CHECK_AWAIT(a->node.is_open, NULL, "the link never opened to a peer that was making no calls");
    check_set_mode(b, CHECK_POLL);
    check_await_link(a, b);

    for (unsigned i = 0; (i < CHECK_CROSSINGS) && (b != a); ++i) {
        check_restart(&a, &b);
        check_open(a, b, 0, CHECK_POLL);
        check_order_and_go_on(a, check_node_connect, 0);
        check_order(b, check_node_connect, 0);
        CHECK_AWAIT(a->node.is_open && b->node.is_open, NULL,
                    "no link opened when both sides asked at once");
    }
    return NULL;
}

/* With one frame in flight, neither order nor a full path can be at fault. */
const char *check_rule_delivery(check_agent_t *a, check_agent_t *b)
{
    a->node.sizes = b->node.sizes = CHECK_SIZES_EDGES;
    check_connect(a, b);
    for (unsigned i = 0; i < CHECK_EDGES; ++i) {
        check_exchange(a, 1, NULL, "");
        if (b != a) {
            check_exchange(b, 1, NULL, "");
        }
    }
    return NULL;
}

const char *check_rule_ordering(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    for (unsigned i = 0; i < CHECK_ROUNDS; ++i) {
        check_agent_t *from = (i % 2 == 0) ? a : b;

        /* Half of the bursts wait whole for their receiver, and half race it. */
        check_set_mode(from->peer, (i % 4 < 2) ? CHECK_STILL : CHECK_POLL);
        check_order(from, check_node_send, CHECK_BURST);
        check_set_mode(from->peer, CHECK_POLL);
        check_await_frames(from, "delivery", " out of a short burst");
    }
    return NULL;
}

const char *check_rule_back_pressure(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    check_fill(a);
    check_order(a, check_node_send, CHECK_BURST);
    check_set_mode(b, CHECK_POLL);
    check_await_frames(a, NULL, " after the path had been full");
    check_await_left(a);

    b->node.sizes = CHECK_SIZES_MIXED;
    if (b != a) {
        check_order(b, check_node_send, CHECK_STREAM);
    }
    check_exchange(a, CHECK_STREAM, NULL, " with both sides sending all they could");
    check_await_frames(b, NULL, " with both sides sending all they could");
    return NULL;
}

static void check_flush_without_sender(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    check_set_mode(a, CHECK_STILL);
    check_order(a, check_node_send, CHECK_BURST);
    check_order(a, check_node_send, 0);
    check_await_frames(a, NULL, " once its sender made no more calls");

    check_set_mode(a, CHECK_POLL);
    check_fill(a);
    check_set_mode(a, CHECK_STILL);
    check_set_mode(b, CHECK_POLL);
    check_await_frames(a, NULL, " from a full path, once its sender made no more calls");
}

static void check_flush_by_closing(check_agent_t *a, check_agent_t *b, check_order_t close,
                                   const char *when)
{
    check_connect(a, b);
    check_fill(a);

    /* Input that is left unread must not cost the output. */
    check_set_mode(a, CHECK_STILL);
    check_order(b, check_node_send, 1);
    b->node.may_end = 1;
    check_order_and_go_on(a, close, 0);
    check_pause(CHECK_SETTLED);
    check_set_mode(b, CHECK_POLL);
    check_await_frames(a, NULL, when);
}

static void check_flush_unnoticed(check_agent_t *a, check_agent_t *b)
{
    check_open(a, b, 0, CHECK_STILL);
    check_set_mode(a, CHECK_POLL);
    check_order(a, check_node_connect, 0);
    CHECK_AWAIT(a->node.is_open, "connect", "the link never opened");
    check_order(a, check_node_send, 1);
    check_await_left(a);

    b->node.may_end = 1;
    check_order(a, check_node_close, 0);
    check_set_mode(b, CHECK_POLL);
    check_await_frames(a, NULL, " from a sender that came and went between two progress calls");
}

static void check_flush_by_dying(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    check_set_mode(b, CHECK_STILL);
    check_order(a, check_node_send, CHECK_BURST / 2);
    check_await_left(a);
    check_order(a, check_node_confirm, 0);
    CHECK_AWAIT(a->node.is_confirmed, NULL, "check_delivery waits for the peer to make a call");

    b->node.may_end = 1;
    check_agent_kill(a);
    check_set_mode(b, CHECK_POLL);
    check_await_frames(a, NULL, ", though they had left before their sender was killed");
}

const char *check_rule_flush(check_agent_t *a, check_agent_t *b)
{
    if (b == a) {
        return check_needs_peer;
    }

    check_flush_without_sender(a, b);
    check_restart(&a, &b);
    check_flush_by_closing(a, b, check_node_close_link, " after its sender closed the link");
    check_restart(&a, &b);
    check_flush_by_closing(a, b, check_node_close, " after its sender closed the interface");
    check_restart(&a, &b);
    check_flush_unnoticed(a, b);
    check_restart(&a, &b);
    check_flush_by_dying(a, b);
    return NULL;
}

static void check_await_sleep(const check_agent_t *agent)
{
    CHECK_AWAIT(agent->is_asleep, NULL,
                "an idle process cannot sleep: progress or arm always finds work, or a descriptor "
                "stays readable");
}

const char *check_rule_wake_up(check_agent_t *a, check_agent_t *b)
{
    check_open(a, b, UCT_IFACE_CAN_SLEEP, CHECK_SLEEP);
    check_await_sleep(b);
    check_order(a, check_node_connect, 0);
    CHECK_AWAIT(a->node.is_open && b->node.is_open, NULL, "a sleeper was not woken for a new link");

    /* Every other round races the receiver as it arms. */
    for (unsigned i = 0; i < CHECK_ROUNDS; ++i) {
        if (i % 2 == 0) {
            check_await_sleep(b);
        }
        check_exchange(a, 1 + (i % 3), NULL, ", because its receiver was never woken");
    }

    if (b != a) {
        check_fill(a);
        check_order(a, check_node_send, CHECK_BURST);
        check_await_sleep(a);
        check_set_mode(b, CHECK_SLEEP);
        check_await_frames(a, NULL, ", while it slept on a full path");

        check_await_sleep(a);
        a->node.may_end = 1;
        check_order(b, check_node_close_link, 0);
        check_await_end(a, "the peer closed it, because the sleeper was never woken");
    }
    return NULL;
}

static void check_failure_by_closing(check_agent_t *a, check_agent_t *b)
{
    check_connect(a, b);
    check_order(a, check_node_send, 1);
    check_agent_suspend(b, 5 * CHECK_SETTLED);
    check_exchange(a, 1, NULL, " after its receiver had been stopped for a moment");

    a->node.may_end = 1;
    check_order(b, check_node_close_link, 0);
    check_await_end(a, "the peer closed it");
    if (!a->node.heard_goodbye) {
        check_fail(NULL, "an orderly close was reported as a death: %s", a->node.reason);
    }
}

static void check_failure_by_dying(check_agent_t *a, check_agent_t *b, int is_full)
{
    check_connect(a, b);
    if (is_full) {
        check_fill(a);
        check_order(a, check_node_send, CHECK_BURST);
    }

    a->node.may_end = 1;
    check_agent_kill(b);
    check_await_end(a, is_full ? "the peer was killed with the path full" : "the peer was killed");
    if (a->node.heard_goodbye) {
        check_fail(NULL, "a death was reported as an orderly close");
    }
}

static void check_failure_to_connect(check_agent_t *a, check_agent_t *b)
{
    check_open(a, b, 0, CHECK_POLL);
    a->node.may_end = 1;
    check_agent_kill(b);
    check_order(a, check_node_connect, 0);
    check_await_end(a, "it was to a process that had ended");
}

const char *check_rule_failure(check_agent_t *a, check_agent_t *b)
{
    if (b == a) {
        return check_needs_peer;
    }

    check_failure_by_closing(a, b);
    for (int is_full = 0; is_full <= 1; ++is_full) {
        check_restart(&a, &b);
        check_failure_by_dying(a, b, is_full);
    }
    check_restart(&a, &b);
    check_failure_to_connect(a, b);
    return NULL;
}
