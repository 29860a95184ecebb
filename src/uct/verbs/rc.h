/* The rc_verbs transport's own state. A link is a reliable connection between two queue pairs. A
 * TCP socket introduces them, and then stays open to carry a goodbye or report the peer's end.
 *
 * The data path has no lock: only the worker's owner runs it. The service thread sets links up, and
 * then only posts a link's task when its socket or its timer has something to say. */
#ifndef UCT_RC_H
#define UCT_RC_H

#include "verbs_port.h"

#include <uct/link/drain.h>
#include <uct/link/ip.h>
#include <ucs/datastruct/hash.h>
#include <ucs/datastruct/queue.h>

BEGIN_C_DECLS

/* A frame is one send. Its immediate data is the type in bits 0-7, and above them an epoch for the
 * transport's own two types. */
enum {
    UCT_RC_FRAME_REVOKE = UCT_FRAME_TYPES, /* memory exposed under other epochs is taken back */
    UCT_RC_FRAME_REVOKED,                  /* and none of it is being read any more */
    UCT_RC_EPOCH_SHIFT = 8,
    UCT_RC_FIRST_EPOCH = 1,
    UCT_RC_LAST_EPOCH  = 0xffffff,

    UCT_RC_BUFFER_SIZE = UCT_FRAME_MIN_LIMIT,
    UCT_RC_BATCH       = 32, /* completions in one poll */
    UCT_RC_RATION      = 2,  /* requests that a link may have posted while room is scarce */
    UCT_RC_PROBES      = 2   /* in a link's life: as it opens, and as the process exits */
};

enum {
    UCT_RC_STAT_READ_BYTES,
    UCT_RC_STAT_WRITE_BYTES,
    UCT_RC_STAT_COPIED_BYTES, /* of those, the ones that went through a buffer */
    UCT_RC_STATS
};

typedef struct {
    uct_verbs_port_config_t port;
    unsigned                tx_queue_len;
    unsigned                rx_queue_len;
    unsigned                tx_inline;
    unsigned long           max_reads;
    unsigned                retry_count;
    size_t                  zcopy_thresh;
    ucs_range_spec_t        port_range;
    double                  connect_timeout;
    double                  drain_timeout;
} uct_rc_config_t;

/* Registered room for one frame. */
typedef struct {
    ucs_queue_elem_t queue;
    uint8_t         *data;
    uint32_t         lkey;
    uint32_t         length, immediate; /* of a frame that has been received */
} uct_rc_buffer_t;

/* Buffers that are registered together. */
typedef struct uct_rc_chunk {
    struct uct_rc_chunk *next;
    struct ibv_mr       *mr;
    uct_rc_buffer_t      buffers[];
} uct_rc_chunk_t;

/* What a posted work request holds until it completes. */
typedef struct {
    uct_rc_buffer_t    *buffer;
    uct_transfer_t     *transfer;     /* that it is a piece of, unless that has been dropped */
    void               *destination;  /* of a piece that is read into the buffer */
    uct_registration_t *registration; /* of a piece that is not copied */
    uint32_t            length;
    uint8_t             is_piece;
    uint8_t             is_last;
} uct_rc_slot_t;

/* A link's words that the peer or the adapter reads or writes, in little-endian order. */
typedef struct {
    uint32_t epoch;
    uint32_t probed; /* where a probe puts the peer's epoch, which is never 0 */
} uct_rc_beacon_t;

typedef enum {
    UCT_RC_UNSTARTED,
    UCT_RC_RUNNING,
    UCT_RC_DRAINING, /* stopped, and waits for its sends to be acknowledged */
    UCT_RC_RETIRING, /* waits for the adapter to let go of the receive buffers that it took */
    UCT_RC_RELEASED
} uct_rc_stage_t;

typedef struct {
    uct_link_t     super;
    struct ibv_qp *qp;
    uct_rc_stage_t stage;

    /* Work requests are numbered from 0, and complete in order. */
    struct {
        uint64_t         posted, completed;
        uint64_t         frames;
        uct_rc_slot_t   *slots; /* a ring */
        unsigned         depth; /* a power of 2 */
        unsigned         unsignalled;
        unsigned         max_inline;
        uct_rc_buffer_t *reserved;
        int              wants_room; /* `writable` is due */
        ucs_list_link_t  waiting;    /* in the interface while it needs to hear of completions */
        ucs_status_t     error;      /* nothing more is posted */
        const char      *cause;
    } tx;

    struct {
        uint64_t         frames;
        uint64_t         last_frame; /* the count that the peer's goodbye gave, or UINT64_MAX */
        ucs_queue_head_t early;      /* not delivered yet; under the lock until the link starts */
        ucs_list_link_t  backlog;    /* in the interface once those can be delivered */
    } rx;

    /* Reads and writes. Only the first transfer in the queue can be partly posted. */
    struct {
        ucs_list_link_t     queue;
        ucs_list_link_t     finished; /* transfers whose `done` is due */
        size_t              offset;
        uct_registration_t *registration; /* of the first transfer, unless it is copied */
        int                 has_begun;
        unsigned            num_pieces; /* posted */
        uint32_t            peer_epoch, peer_epoch_answered;
        uint32_t            epoch_told, epoch_answered;
        ucs_list_link_t     exposures, retracted;
    } rma;

    struct {
        uint8_t           goodbye[sizeof(uint64_t)];
        unsigned          received;
        int               has_said_goodbye; /* this side has; under the async lock */
        int               error;            /* an errno value; EPIPE at the end of the stream */
        ucs_async_watch_t watch;
    } socket;

    uct_verbs_end_t    end;
    uint32_t           first_psn;
    uct_rc_beacon_t   *beacon;
    struct ibv_mr     *beacon_mr;
    uint64_t           peer_beacon;
    uint32_t           peer_beacon_key;
    int                is_exiting;    /* the process is, and has tried a probe */
    ucs_time_t         exit_deadline; /* for that probe, or 0 */
    int                has_warned;    /* that the peer is slow to take the last messages */
    uct_drain_terms_t  drain_terms;   /* once it has started */
    uct_verbs_events_t events;
    ucs_hash_elem_t    elem;     /* by queue pair number */
    ucs_time_t         deadline; /* of the probe, or of the stage */
    ucs_async_timer_t  timer;
    uct_task_t         task;
} uct_rc_link_t;

/* What an interface's links share. It is made for the first of them, under the async lock, so that
 * a port that is never used locks no memory. */
typedef struct {
    struct ibv_comp_channel *channel; /* if the worker can sleep */
    struct ibv_cq           *tx_cq, *rx_cq;
    struct ibv_srq          *srq;
    uct_verbs_events_t       events;
    uct_rc_chunk_t          *rx_chunks, *tx_chunks;
    unsigned                 rx_depth;   /* once it has all its buffers */
    ucs_queue_head_t         tx_buffers; /* free ones */
    unsigned                 tx_free, tx_total;
    unsigned                 tx_credits;  /* work requests that the send CQ has room for */
    ucs_time_t               next_growth; /* is not tried before this, once one has failed */
} uct_rc_queues_t;

typedef struct {
    uct_link_iface_t super;
    uct_rc_queues_t  queues;
    unsigned         tx_posted; /* by all links, and not yet completed */
    int              has_room;  /* completions have come since waiting links were served */
    ucs_list_link_t  waiting;
    ucs_list_link_t  backlogs;
    int              has_started; /* a link, ever, so that the owner may use the queues */
    ucs_hash_t       started;
    ucs_hash_t       candidates; /* under the async lock */

    /* Received, and not yet delivered. */
    unsigned      num_arrivals;
    struct ibv_wc arrivals[UCT_RC_BATCH];

    uct_rc_config_t      config;
    uct_verbs_port_t     port;
    unsigned             handicap;
    uct_ip_ports_t       ip_ports;
    uct_linger_t         linger;
    uct_verbs_observer_t observer;
    ucs_stats_node_t    *stats;
} uct_rc_iface_t;

static inline uct_rc_link_t *uct_rc_link(uct_link_t *link)
{
    return ucs_derived_of(link, uct_rc_link_t);
}

static inline uct_rc_iface_t *uct_rc_iface_of(const uct_rc_link_t *link)
{
    return ucs_derived_of(link->super.iface, uct_rc_iface_t);
}

static inline uct_rc_link_t *uct_rc_find(const ucs_hash_t *links, uint32_t qp_num)
{
    ucs_hash_elem_t *elem = ucs_hash_find(links, qp_num);

    return (elem != NULL) ? ucs_container_of(elem, uct_rc_link_t, elem) : NULL;
}

static inline uct_rc_slot_t *uct_rc_slot(const uct_rc_link_t *link, uint64_t number)
{
    return &link->tx.slots[number & (link->tx.depth - 1)];
}

/* Peers that take no frames must not hold up the others, so the last quarter of the credits, and of
 * the buffers, is rationed. A link may always post the request that has its earlier ones complete.
 */
static inline int uct_rc_is_within_ration(const uct_rc_link_t *link)
{
    return (link->tx.posted - link->tx.completed < UCT_RC_RATION) || (link->tx.unsignalled > 0);
}

static inline int uct_rc_has_credit(const uct_rc_link_t *link)
{
    const uct_rc_iface_t *iface   = uct_rc_iface_of(link);
    unsigned              credits = iface->queues.tx_credits;

    return ucs_likely(iface->tx_posted < credits - credits / 4) ||
           ((iface->tx_posted < credits) && uct_rc_is_within_ration(link));
}

static inline int uct_rc_has_slot(const uct_rc_link_t *link)
{
    return (link->tx.posted - link->tx.completed < link->tx.depth) && uct_rc_has_credit(link) &&
           (link->tx.error == UCS_OK);
}

/* rc_queues.c */

/* Returns 0, or an errno value. Does nothing if they are open. */
int  uct_rc_queues_open(uct_rc_iface_t *iface);
void uct_rc_queues_close(uct_rc_iface_t *iface);

/* Gives a receive queue that has run low the rest of its buffers. On the service thread. */
void uct_rc_queues_top_up(uct_verbs_observer_t *observer);

/* A buffer to send from, or NULL until a completion frees one. */
uct_rc_buffer_t *uct_rc_buffer_get(uct_rc_link_t *link);
void             uct_rc_buffer_put(uct_rc_iface_t *iface, uct_rc_buffer_t *buffer);

/* Takes up to UCT_RC_BATCH completions. A queue that cannot be polled ends every link. */
static inline unsigned uct_rc_poll(uct_rc_iface_t *iface, struct ibv_cq *cq, struct ibv_wc *wcs)
{
    int count = ibv_poll_cq(cq, UCT_RC_BATCH, wcs);

    if (ucs_likely(count >= 0)) {
        return count;
    }

    __atomic_fetch_or(&iface->queues.events, UCS_BIT(IBV_EVENT_CQ_ERR), __ATOMIC_RELAXED);
    uct_worker_post(iface->super.worker, &iface->observer.task);
    return 0;
}

/* Gives up to UCT_RC_BATCH buffers to the shared receive queue. From any thread. */
int uct_rc_post_receives(uct_rc_iface_t *iface, uct_rc_buffer_t **buffers, unsigned count);

/* rc_connect.c */
ucs_status_t uct_rc_pack_hello(uct_link_t *link, uct_hello_data_t *hello_data);
ucs_status_t uct_rc_unpack_hello(uct_link_t *link, uct_hello_data_t *hello_data);
ucs_status_t uct_rc_probe(uct_link_t *link);

/* Takes the peer's port from the bytes of its hello. */
void uct_rc_unpack_end(uct_verbs_end_t *end, const uint8_t *bytes);

/* Reads the peer's beacon, behind all that is posted. Both touch nothing that the owner does. */
int uct_rc_probe_post(uct_rc_link_t *link);
int uct_rc_probe_has_landed(const uct_rc_link_t *link);

/* rc_tx.c */
void        *uct_rc_reserve(uct_link_t *link, size_t size);
ucs_status_t uct_rc_commit(uct_link_t *link, uint8_t type, size_t size, uct_send_mode_t mode);
ucs_status_t uct_rc_check_delivery(uct_link_t *link, uct_delivery_mark_t *mark);

/* These need a slot. The first takes over what `slot` holds, even if the link breaks. The second
 * sends from a buffer, which it takes over. */
void uct_rc_post(uct_rc_link_t *link, struct ibv_send_wr *wr, const uct_rc_slot_t *slot);
void uct_rc_post_buffer(uct_rc_link_t *link, struct ibv_send_wr *wr, uct_rc_buffer_t *buffer,
                        size_t length);
void uct_rc_post_signal(uct_rc_link_t *link, uint8_t type, uint32_t epoch);

/* Sees that a completion will come for all that is posted. */
void uct_rc_mark(uct_rc_link_t *link);

/* Take a batch of the completions of sends, or all, and call no handler. Returns how many. */
unsigned uct_rc_reap(uct_rc_iface_t *iface);
void     uct_rc_reap_all(uct_rc_iface_t *iface);

/* Has the link served after the next completions. */
void uct_rc_wait_for_room(uct_rc_link_t *link);

/* Stops the queue pair. The link fails from its task, once what has arrived is delivered. */
void uct_rc_break(uct_rc_link_t *link, ucs_status_t status, const char *cause);

/* Frees what is still posted, once the queue pair is gone. */
void uct_rc_abandon_posted(uct_rc_link_t *link);

/* As uct_drain_may_wait(), for all that is posted. From any thread. */
int uct_rc_may_wait(uct_rc_link_t *link, ucs_time_t deadline);

/* rc_rma.c */
void            uct_rc_rndv_get(uct_link_t *link, uct_transfer_t *get);
void            uct_rc_get(uct_link_t *link, uct_transfer_t *transfer);
void            uct_rc_put(uct_link_t *link, uct_transfer_t *transfer);
ucs_status_t    uct_rc_put_short(uct_link_t *link, uint64_t remote, uint32_t key, const void *data,
                                 size_t length);
void            uct_rc_drop(uct_link_t *link, uct_transfer_t *transfer);
uct_exposure_t *uct_rc_expose(uct_link_t *link, const void *address, size_t length);
void            uct_rc_retract(uct_link_t *link, uct_exposure_t *exposure);
void            uct_rc_revoke(uct_link_t *link);

void uct_rc_rma_init(uct_rc_link_t *link);

/* Posts what it can of the signals and transfers that are due. Returns 0 if a signal has to wait,
 * and with it every frame. */
int  uct_rc_rma_push(uct_rc_link_t *link);
void uct_rc_rma_complete(uct_rc_link_t *link, uct_rc_slot_t *slot, int is_done);
void uct_rc_rma_take_signal(uct_rc_link_t *link, uint32_t immediate);
void uct_rc_rma_stop(uct_rc_link_t *link);
void uct_rc_rma_cleanup(uct_rc_link_t *link);

/* rc_progress.c */
unsigned     uct_rc_progress(void *arg);
ucs_status_t uct_rc_arm(uct_link_iface_t *iface);

/* Delivers all that has arrived, on any link. */
void uct_rc_receive_all(uct_rc_iface_t *iface);

/* Empties the completion queue likewise, but calls no handler: the next progress call delivers. */
void uct_rc_set_arrivals_aside(uct_rc_iface_t *iface);

/* rc_link.c */
uct_link_t *uct_rc_link_new(uct_link_iface_t *iface);

/* Whether the peer has closed its end, as far as the socket tells at once. From any thread. */
int uct_rc_peer_has_left(const uct_rc_link_t *link);

/* Tells the peer that this process takes no more frames. Returns whether the peer has said the
 * same, or goodbye. Under the async lock. */
int uct_rc_announce_exit(uct_rc_link_t *link);

/* Returns whether a stopped link is still draining. If it no longer has to, it starts to retire. */
int uct_rc_wind_down(uct_rc_link_t *link);

END_C_DECLS

#endif
