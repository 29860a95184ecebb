/* The shared-memory transport's own state. The data path has no lock: only the worker's owner runs
 * it. The service thread sets links up, and then only reports that a peer has hung up. */
#ifndef UCT_SHM_H
#define UCT_SHM_H

#include "shm_layout.h"

#include <uct/link/copy.h>
#include <uct/link/link_iface.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/copy.h>

BEGIN_C_DECLS

enum {
    UCT_SHM_HOT_LINKS   = 16,
    UCT_SHM_BELLS       = 64,
    UCT_SHM_MAX_INLINE  = 2048 + UCT_SHM_LINE, /* longer frames go in the pool */
    UCT_SHM_LINK_CHUNKS = 32                   /* the most of the pool that one peer may hold */
};

typedef struct {
    char *socket_dir, *second_dir;
    int   direct_copy;
} uct_shm_config_t;

/* A direct copy as one side sees it. */
typedef struct {
    uint64_t   local, remote, length, piece;
    uint32_t   generation;
    int        is_fed;  /* the sender's pieces come in chunks */
    unsigned   num_fed; /* receiver: the pieces that have come in chunks */
    unsigned   trial;   /* receiver: the number of the trial that this copy is, or 0 */
    ucs_time_t start, last_fed;
} uct_shm_job_t;

typedef struct {
    uct_link_t super;

    struct {
        uct_shm_ring_t *ring;
        uint64_t        position;
        uint64_t        consumed;    /* as last read */
        uint64_t        stale_until; /* no line after this is marked */
        unsigned        place;       /* of the reserved frame, or else UCT_SHM_PLACE_NEAR */
        uint64_t span, span_end;     /* the length and the end of the last long frame in the ring */
        int      peer_can_sleep;
        uint64_t bell;
        uint64_t stale[UCT_SHM_RING_SIZE / UCT_SHM_LINE / 64]; /* a bit for each line */
        ucs_list_link_t blocked;    /* in the interface while `writable` is due */
        uint64_t        blocked_at; /* `consumed` when room was last refused */
    } tx;

    struct {
        uct_shm_ring_t *ring;
        uint64_t        position;
        uint64_t        published;
        uint64_t        sent_then;  /* tx.position when it last received */
        uint64_t        last_heard; /* the interface's clock */
        int             is_hot;
        unsigned        bell;
        ucs_list_link_t cold; /* in the list of its bell */
    } rx;

    /* As the sweep last saw the link. */
    struct {
        uint64_t   traffic; /* the sum of its two positions */
        ucs_time_t since;   /* or UCS_TIME_INFINITY, once it has given its pages back */
    } quiet;

    /* The chunks that the peer has yet to read, oldest first. */
    struct {
        unsigned        head, tail;
        uint64_t        ends[UCT_SHM_LINK_CHUNKS];
        uint16_t        chunks[UCT_SHM_LINK_CHUNKS];
        ucs_list_link_t list; /* in the interface while there are any */
    } unread;

    struct {
        pid_t    pid;
        uint64_t id_address;     /* of the peer's identity, in its memory */
        int      is_asking;      /* this side's hello asks the peer to allow ptrace */
        int      is_unconfirmed; /* the trial is to be made again, once the peer has allowed it */
        int      can_help;
        int      is_watched; /* see link/copy.h */
        uint32_t generation;
        unsigned free_slots;               /* a bit for each of rx.ring->copies */
        unsigned help_slots;               /* a bit for each entry of `helps` in use */
        ucs_list_link_t  running, waiting; /* gets with and without a slot */
        ucs_list_link_t  list;             /* in the interface while there is any of this work */
        uct_shm_choice_t feeding;          /* whether a lone get is fed */
        ucs_time_t    stalled_since; /* when `arm` first found only the peer's piece left; or 0 */
        uct_shm_job_t gets[UCT_SHM_NUM_COPIES], helps[UCT_SHM_NUM_COPIES];
    } direct;

    /* Gets that outlive the link's close, as the peer may still write a piece of them. The service
     * thread reads the list while the timer runs. */
    struct {
        ucs_list_link_t   gets;
        ucs_async_timer_t timer;
        ucs_time_t        delay;
    } cancelled;

    uct_shm_choice_t         filling; /* whether chunks go past the cache */
    uct_shm_pair_t          *pair;
    uct_shm_iface_segment_t *peer_segment;
    int                      pair_fd;
    uint32_t                 events;
    int                      has_hung_up; /* set by the service thread */
    ucs_async_watch_t        hangup_watch;
    uct_task_t end_task; /* the peer has hung up, or has done with the cancelled gets */
} uct_shm_link_t;

typedef struct {
    uct_link_iface_t         super;
    uct_shm_iface_segment_t *segment;
    uint64_t                 clock; /* counts progress calls */
    uint64_t                 num_sleeps;
    uint64_t        cooled[2]; /* the bells of links cooled since the last sweep, and before it */
    unsigned        num_hot, num_cold, swept_bell;
    uct_shm_link_t *hot[UCT_SHM_HOT_LINKS];
    ucs_list_link_t blocked, copying, with_unread;
    ucs_list_link_t cold[UCT_SHM_BELLS];
    unsigned        next_bell; /* under the async lock */
    unsigned        num_free_chunks;
    uint16_t        free_chunks[UCT_SHM_NUM_CHUNKS]; /* a stack, so that few are ever touched */
    int             has_used_pool;                   /* since the pool was last emptied */
    int             segment_fd;
    int             allows_direct;
    int   shares_copies; /* senders write pieces of direct copies, to and from this process */
    char *socket_dir;
    int   is_second_dir; /* that folder is only for peers in other network namespaces */
} uct_shm_iface_t;

static inline uct_shm_link_t *uct_shm_link(uct_link_t *link)
{
    return ucs_derived_of(link, uct_shm_link_t);
}

static inline uct_shm_iface_t *uct_shm_iface_of(const uct_shm_link_t *link)
{
    return ucs_derived_of(link->super.iface, uct_shm_iface_t);
}

/* shm_tx.c */
void        *uct_shm_reserve(uct_link_t *link, size_t size);
void         uct_shm_fill(uct_link_t *link, void *frame, const void *data, size_t length);
ucs_status_t uct_shm_commit(uct_link_t *link, uint8_t type, size_t size, uct_send_mode_t mode);
ucs_status_t uct_shm_gather(uct_link_t *link, const void *data, size_t *length_p);
void         uct_shm_claim_ahead(uct_shm_link_t *link);

unsigned     uct_shm_unblock(uct_shm_iface_t *iface);
void         uct_shm_wake_peer(uct_shm_link_t *link);
ucs_status_t uct_shm_alert_peer(uct_shm_link_t *link);
void         uct_shm_reclaim_chunks(uct_shm_link_t *link, uint64_t consumed);

/* Gives back the pages of the sending ring, and of the pool if all is quiet. Returns 0 if the peer
 * may still have to read some. */
int uct_shm_tx_shrink(uct_shm_link_t *link);

/* Sends a piece of a direct copy in a chunk. Only after uct_shm_can_feed() has said yes. */
int  uct_shm_can_feed(uct_shm_link_t *link);
void uct_shm_feed(uct_shm_link_t *link, unsigned slot, const void *data, size_t length);

/* shm_rx.c */
unsigned     uct_shm_progress(void *arg);
ucs_status_t uct_shm_arm(uct_link_iface_t *iface);
void         uct_shm_rx_start(uct_shm_link_t *link);
void         uct_shm_rx_drain(uct_shm_link_t *link);
void         uct_shm_rx_stop(uct_shm_link_t *link);

/* shm_access.c */

/* Returns an errno value, or 0. */
int uct_shm_move(pid_t pid, int is_write, uint64_t local, uint64_t remote, size_t length);

/* For the connector, before its hello: finds out whether to ask the peer to allow ptrace. */
void uct_shm_access_prepare(uct_shm_link_t *link);

/* With the peer's hello: allows ptrace if the peer asks, and makes the trial. */
void uct_shm_access_try(uct_shm_link_t *link, uint64_t id_address, int peer_asks);

/* Before a copy that a frame of the peer's has led to: makes the trial again, if that is due. */
void uct_shm_access_confirm(uct_shm_link_t *link);

/* For a copy that no frame has led to: whether the trial has succeeded by now. */
int uct_shm_access_is_proven(uct_shm_link_t *link);

void uct_shm_give_up_direct(uct_shm_link_t *link, const char *obstacle, int error);

int uct_shm_is_under_memcheck(void);

/* shm_direct.c */
void     uct_shm_direct_init(uct_shm_link_t *link);
void     uct_shm_direct_enlist(uct_shm_link_t *link);
void     uct_shm_rndv_get(uct_link_t *link, uct_transfer_t *get);
void     uct_shm_revoke(uct_link_t *link);
void     uct_shm_take_help(uct_shm_link_t *link, const uint8_t *data, size_t length);
void     uct_shm_take_piece(uct_shm_link_t *link, const uint8_t *data, size_t length);
unsigned uct_shm_direct_progress(uct_shm_iface_t *iface);
void     uct_shm_direct_stop(uct_shm_link_t *link);

ucs_status_t uct_shm_cancel_get(uct_link_t *link, uct_transfer_t *get);

/* For a closed link. Completes its cancelled gets, if the peer has done with them. */
void uct_shm_complete_cancelled(uct_shm_link_t *link);

/* Whether the link's direct copies have long been waiting only for the peer, which wakes this
 * worker when it has written its piece. */
int uct_shm_direct_is_stalled(uct_shm_link_t *link);

/* shm_copy.c */
extern const uct_copy_ops_t uct_shm_copy_ops;

/* shm_link.c */
uct_link_t *uct_shm_link_new(uct_link_iface_t *iface);

ucs_status_t uct_shm_map(int fd, size_t size, void **address_p);

/* Whether the process at the other end of a Unix socket is this user's. */
int uct_shm_is_same_user(int fd, pid_t *pid_p);

/* shm_segment.c */
extern const uct_segment_ops_t uct_shm_segment_ops;

END_C_DECLS

#endif
