/* A seed's program: what it has asked of the workers, and what it may expect of them for that. The
 * program uses only UCP's public calls. */
#ifndef SIM_PROGRAM_H
#define SIM_PROGRAM_H

#include "network.h"

#include <ucp/api/ucp.h>

enum {
    SIM_MAX_EPS    = 12, /* that one node ever makes to another */
    SIM_MAX_OPS    = 8192,
    SIM_IOV_COUNT  = 3,
    SIM_NOISE_SIZE = 8 * 1024 * 1024
};

typedef struct sim_node sim_node_t;
typedef struct sim_op   sim_op_t;

typedef enum { SIM_EP_UNMADE, SIM_EP_OPEN, SIM_EP_CLOSED, SIM_EP_FORCED } sim_ep_state_t;

typedef struct sim_ep {
    sim_node_t    *node, *peer;
    struct sim_ep *twin; /* the peer's endpoint with the same number */
    unsigned       id;   /* in decimal digits: the node, the peer, and two for the number */
    sim_ep_state_t state;
    ucp_ep_h       handle;
    int            has_failed;      /* its error handler has run */
    int            has_closed_well; /* without force, and with success */
    unsigned       last_am;         /* the id of the last active message that has come from it */

    struct {
        size_t started, sent; /* bytes of the sends that were started, and that have succeeded */
        size_t received;
        int    is_receiving;
        int    has_ended; /* a receive has failed */
    } stream;

    /* Memory at the peer that only this endpoint accesses. */
    struct {
        uint8_t   *memory;
        uint8_t   *expected; /* once every access so far has been applied */
        ucp_mem_h  memh;
        ucp_rkey_h rkey;
        unsigned   last_write;                   /* the id of that operation */
        size_t     unfenced_start, unfenced_end; /* what has been accessed since the last fence */
    } target;
} sim_ep_t;

struct sim_node {
    unsigned       id;
    ucp_worker_h   worker; /* NULL once it is destroyed */
    ucp_address_t *address;
    unsigned       pace; /* it takes one in so many of its turns to make progress */
    unsigned       num_eps[SIM_MAX_NODES];
    sim_ep_t       eps[SIM_MAX_NODES][SIM_MAX_EPS]; /* by peer */
    int            may_miss_payload; /* a peer has closed an endpoint to it by force */
};

typedef struct {
    const char *name;
    int         may_stay_posted; /* a receive, for which nothing need ever come */
    int         may_await_match; /* it may wait until the peer receives a message */

    /* Optional. Checks the outcome, while the operation still has its buffer. */
    void (*check)(sim_op_t *op);

    /* Optional. Whether the operation may fail although nothing was cancelled, forced or broken. */
    int (*may_fail)(const sim_op_t *op);
} sim_op_kind_t;

struct sim_op {
    const sim_op_kind_t *kind;
    unsigned             id; /* from 1, in the order in which operations start */
    sim_node_t          *node;
    sim_ep_t            *ep; /* or NULL */
    void                *request;
    ucs_status_t         status; /* UCS_INPROGRESS until it completes */
    int                  is_cancellable, was_cancelled;

    uint8_t     *data;
    size_t       length;
    ucp_dt_iov_t iov[SIM_IOV_COUNT];
    uint8_t     *expected; /* in `data`, for a get or an atomic; or NULL */
    uint64_t     operand;
    int          num_states; /* of a generic datatype: started, and not finished */

    /* A receive. */
    ucp_tag_recv_info_t info;        /* the length serves every kind */
    int                 is_wildcard; /* it matches all the messages of an endpoint, if any */
    sim_op_t           *message;     /* of an active message's receive */

    /* A message. */
    const sim_op_t *receive;    /* of a tagged message */
    void           *descriptor; /* that the receiver has kept of an active message */
    int             has_arrived;
    int             wants_reply;
};

/* The arguments of a call that starts an operation. */
typedef struct {
    void               *buffer;
    size_t              count;
    ucp_request_param_t param;
} sim_call_t;

typedef struct {
    ucp_context_h context;
    unsigned      num_nodes;
    sim_node_t    nodes[SIM_MAX_NODES];
    unsigned      num_ops;

    /* What the seed has drawn. */
    size_t   unexpected_limit;
    size_t   envelope_limit;
    size_t   max_length;
    unsigned max_open_eps; /* from one node to another */
    unsigned handler_odds; /* one endpoint in so many has an error handler; the rest are lazy */
    int      stripes;      /* its links can, and many payloads are long enough */
    int      resumes;      /* links do, and the network does its worst to them */
    int      has_faults;   /* connections break, or workers are destroyed early */
} sim_program_t;

extern sim_program_t sim_program;
extern sim_op_t      sim_ops[SIM_MAX_OPS]; /* by id */

#define sim_for_each_op(_op) \
    for (sim_op_t *_op = &sim_ops[1]; (_op) <= &sim_ops[sim_program.num_ops]; ++(_op))

/* program.c */

void sim_program_run(void);

/* Called from callbacks: sometimes the program goes on from there. */
void sim_program_react(sim_node_t *node);

/* Whether the two have had a connection break, or either has been destroyed. */
int sim_is_cut_off(const sim_node_t *node, const sim_node_t *peer);

/* rails.c */

void sim_rails_run(void);

/* op.c */

void sim_ops_start(void);
void sim_ops_finish(void);

/* SIM_NOISE_SIZE random bytes, of which every payload is some stretch. */
const uint8_t *sim_noise(void);

size_t sim_draw_length(void);

/* An operation with a buffer of that length, which is filled from `data` unless that is NULL. */
sim_op_t *sim_op_new(const sim_op_kind_t *kind, sim_node_t *node, sim_ep_t *ep, const void *data,
                     size_t length);

/* The second describes the buffer by a datatype that it draws. */
sim_call_t sim_op_call(sim_op_t *op);
sim_call_t sim_op_call_with_datatype(sim_op_t *op);

/* These two change the callback to a receive's. */
void sim_call_expect_tag(sim_call_t *call);
void sim_call_expect_length(sim_call_t *call);

/* Takes what the call has returned. */
void sim_op_started(sim_op_t *op, ucs_status_ptr_t result);

void sim_op_cancel(sim_op_t *op);
void sim_cancel_any(sim_node_t *node);

/* Before and after the destruction of a node's worker. */
void sim_ops_release_requests(const sim_node_t *node);
void sim_ops_abandon(const sim_node_t *node);

/* endpoint.c */

void sim_eps_init(sim_node_t *node);

/* The node's endpoints that have been made, one after another: NULL comes first and last. */
sim_ep_t *sim_ep_next(sim_node_t *node, sim_ep_t *ep);

#define sim_for_each_ep(_ep, _node) \
    for (sim_ep_t *_ep = sim_ep_next(_node, NULL); (_ep) != NULL; (_ep) = sim_ep_next(_node, _ep))

/* An open endpoint, or NULL. */
sim_ep_t *sim_ep_pick(sim_node_t *node);

void sim_ep_make(sim_node_t *node, const sim_node_t *peer);

void sim_connect(sim_node_t *node);
void sim_connect_both_ways(sim_node_t *node);
void sim_close(sim_ep_t *ep);
void sim_close_both_ends(sim_ep_t *ep);
void sim_close_by_force(sim_ep_t *ep);
void sim_flush(sim_ep_t *ep);
void sim_flush_worker(sim_node_t *node);

/* message.c */

void sim_messages_init(sim_node_t *node);
void sim_send_tag(sim_ep_t *ep);
void sim_send_am(sim_ep_t *ep);
void sim_receive_tag(sim_node_t *node);
void sim_receive_kept_ams(sim_node_t *node);

/* Posts a receive for the newest tagged message to the node. Returns that send, or NULL. */
const sim_op_t *sim_receive_newest_tag(sim_node_t *node);

/* Receives the messages that are waiting. Returns whether there were any. */
int sim_messages_drain(sim_node_t *node);

/* The payload of the tagged sends to the node that are complete, and that no receive can be taking.
 */
size_t sim_messages_unreceived(const sim_node_t *node);

/* Once everything has been drained. */
void sim_messages_check(void);

/* stream.c */

void sim_send_stream(sim_ep_t *ep);
void sim_receive_stream(sim_ep_t *ep);
int  sim_streams_drain(sim_node_t *node);
void sim_streams_check(sim_node_t *node);

/* access.c */

void sim_put(sim_ep_t *ep);
void sim_get(sim_ep_t *ep);
void sim_atomic(sim_ep_t *ep);

/* Long puts, or long gets, that lie side by side. */
void sim_access_in_a_row(sim_ep_t *ep);

/* A flush or a close has succeeded, so the endpoint's earlier writes must have been applied. */
void sim_access_check_applied(const sim_ep_t *ep, const sim_op_t *flush);

void sim_access_drop_key(sim_ep_t *ep);
void sim_access_unmap(sim_ep_t *ep);

/* inspect.c */

/* Has a lost transfer fail with a status, where UCP would end the process for want of a handler. */
void sim_inspect_survive_losses(sim_node_t *node);

/* Has the node's sessions want some further lanes, as if trials had found that those pay. Programs
 * are too short for many trials. */
void sim_inspect_want_lanes(sim_node_t *node);

/* Holds at any time. */
void sim_inspect_credit(sim_node_t *node);

/* Holds when nothing is under way or stored. */
void sim_inspect_idle(sim_node_t *node);

/* Holds once every endpoint has been closed, too. */
void sim_inspect_retired(sim_node_t *node);

#endif
