/* A link carries frames between two interfaces, both ways, reliably and in order. It is all that a
 * transport has to provide: the protocols and UCT's public operations are both built on it.
 *
 * A frame is a type and up to max_frame bytes. The sender reserves room, writes there and commits.
 * The receiver's handler for the type reads it in place.
 *
 * Until `opened` is called a link is only a candidate, whose handshake runs on the service thread
 * under the worker's async lock. From then on only the worker's owner calls it. No handler runs
 * inside a call made on the link, so any handler may send on, fail or close any link. */
#ifndef UCT_LINK_H
#define UCT_LINK_H

#include "handshake.h"
#include "worker.h"

#include <uct/md/peer.h>
#include <uct/md/registration.h>
#include <ucs/stats/stats.h>
#include <ucs/sys/copy.h>

BEGIN_C_DECLS

typedef struct uct_link       uct_link_t;
typedef struct uct_link_iface uct_link_iface_t;
typedef struct uct_path       uct_path_t;

enum {
    UCT_FRAME_OWNER_TYPES = 64,   /* types below this mean what the link's owner likes */
    UCT_FRAME_BULK        = 64,   /* payload with no header; see `place` */
    UCT_FRAME_TYPES       = 65,   /* those that have a handler; the rest are a transport's own */
    UCT_FRAME_MIN_LIMIT   = 8256, /* every link's max_frame is at least this */
    UCT_FRAME_GRAIN       = 64,
    UCT_LINK_REASON_MAX   = 192
};

typedef enum {
    UCT_SEND_BURST, /* leaves at once if first since the last progress call; else may be held */
    UCT_SEND_MORE,  /* may be held: another frame follows before the caller returns */
    UCT_SEND_NOW    /* held only if the path is full */
} uct_send_mode_t;

/* A link's abilities, in `flags`. Each promises the operations that are named beside it, and no
 * caller uses such an operation on a link that lacks the flag. */
enum {
    UCT_LINK_CAN_FILL           = UCS_BIT(0),  /* fill */
    UCT_LINK_CAN_GATHER         = UCS_BIT(1),  /* gather */
    UCT_LINK_CAN_BORROW         = UCS_BIT(2),  /* borrow, give_back; needs CAN_GATHER too */
    UCT_LINK_CAN_TELL_LEFT      = UCS_BIT(3),  /* tell_left */
    UCT_LINK_CAN_CHECK_DELIVERY = UCS_BIT(4),  /* check_delivery */
    UCT_LINK_CAN_TELL_END       = UCS_BIT(5),  /* has_ended */
    UCT_LINK_CAN_PROBE          = UCS_BIT(6),  /* probe */
    UCT_LINK_CAN_STRIPE         = UCS_BIT(13), /* limit_unsent; and it heeds `is_expendable` */

    /* In `one_sided`. Only the first may be lost while the link is open. */
    UCT_LINK_CAN_RNDV_GET   = UCS_BIT(7),  /* rndv_get */
    UCT_LINK_CAN_CANCEL_GET = UCS_BIT(8),  /* cancel_get */
    UCT_LINK_CAN_REVOKE     = UCS_BIT(9),  /* revoke */
    UCT_LINK_CAN_EXPOSE     = UCS_BIT(10), /* expose, retract */
    UCT_LINK_CAN_PUT_GET    = UCS_BIT(11), /* put, get, put_short, drop */
    UCT_LINK_CAN_COPY       = UCS_BIT(12)  /* copy; both ends have it, or neither */
};

/* One direct copy out of the peer's memory or, for a put, into it. */
typedef struct uct_transfer {
    void    *local;
    uint64_t remote;
    size_t   length;
    uint32_t epoch; /* the peer's link->epoch when it sent the RTS */
    uint32_t key;   /* of the peer's exposure or registration */

    /* After an error some of the bytes may be missing or wrong: move them all another way. */
    void (*done)(struct uct_transfer *transfer, ucs_status_t status);

    /* The transport's. */
    ucs_list_link_t list;
    unsigned        slot;
    ucs_status_t    status;
} uct_transfer_t;

/* Memory that has been made ready for the peer's rendezvous get. */
typedef struct {
    uint32_t key;
} uct_exposure_t;

typedef struct {
    uint64_t   position;
    ucs_time_t deadline;
} uct_delivery_mark_t;

/* Access to the peer's memory that does not go in frames. */
typedef struct {
    /* Reads the payload of a rendezvous, whose length is above 0. Closing the link drops the get
     * without calling `done`, unless `cancel_get` has said otherwise. */
    void (*rndv_get)(uct_link_t *link, uct_transfer_t *get);

    /* For a link whose peer helps with a rendezvous get. The owner calls it for each such get that
     * is under way, just before it closes the link. It never waits. UCS_OK: the local memory is
     * free, and `done` is not called. UCS_INPROGRESS: the peer may still write there. `done`
     * follows from progress, with UCS_ERR_CANCELED, once the peer has finished or died. */
    ucs_status_t (*cancel_get)(uct_link_t *link, uct_transfer_t *get);

    /* Takes back the memory of every RTS sent so far: the peer's rendezvous gets that overlap this
     * call fail. */
    void (*revoke)(uct_link_t *link);

    /* For a link whose peer can get only memory that has been exposed; NULL: not this memory. The
     * exposure is retracted once the peer has done with it, or after `revoke`, or by closing the
     * link. */
    uct_exposure_t *(*expose)(uct_link_t *link, const void *address, size_t length);
    void (*retract)(uct_link_t *link, uct_exposure_t *exposure);

    /* Accesses to memory that the peer has registered in link->peer_domain. They complete in order,
     * once they are applied, and only with UCS_OK: a refusal fails the link. A put of no bytes
     * needs no key. A put or a frame may pass a get that has not completed. */
    void (*put)(uct_link_t *link, uct_transfer_t *transfer);
    void (*get)(uct_link_t *link, uct_transfer_t *transfer);

    /* A put of up to best_frame bytes, which are free on return; or UCS_ERR_NO_RESOURCE. */
    ucs_status_t (*put_short)(uct_link_t *link, uint64_t remote, uint32_t key, const void *data,
                              size_t length);

    /* Gives up a put or a get. Its memory is free on return, and `done` is not called. */
    void (*drop)(uct_link_t *link, uct_transfer_t *transfer);

    const struct uct_copy_ops *copy; /* see copy.h */
} uct_one_sided_ops_t;

typedef struct {
    /* What every link of this kind starts with. */
    unsigned                   flags;
    const uct_one_sided_ops_t *one_sided;

    /* Room for a frame of up to `size` bytes, or NULL: try again after `writable`.
     * A commit must follow before any other call on the link but `fill` and `expose`. */
    void *(*reserve)(uct_link_t *link, size_t size);

    /* Optional. Copies a long payload into the reserved frame, by a faster way than memcpy if the
     * link has one. At most once for a frame. */
    void (*fill)(uct_link_t *link, void *to, const void *from, size_t length);

    /* UCS_OK: the frame has left, and arrives whatever this process does next.
     * UCS_INPROGRESS: it is held, and has left when `writable` is next called. */
    ucs_status_t (*commit)(uct_link_t *link, uint8_t type, size_t size, uct_send_mode_t mode);

    /* Optional. Sends as much of `data` as suits it as a bulk frame, and sets *length_p to that.
     * Those bytes are free again on return. Returns as commit does, or UCS_ERR_NO_RESOURCE where
     * reserve gives NULL. */
    ucs_status_t (*gather)(uct_link_t *link, const void *data, size_t *length_p);

    /* Optional. As `gather`, but the link may go on reading the bytes,
     * on any thread, until their frame has left. After `give_back` or `stop` it reads none that it
     * has borrowed, and their frames still arrive. */
    ucs_status_t (*borrow)(uct_link_t *link, const void *data, size_t *length_p);
    void (*give_back)(uct_link_t *link);

    /* Optional, for a link that can deliver a frame before `writable` has told of an earlier
     * departure. The position up to which frames have left; see `held_until`. */
    uint64_t (*tell_left)(uct_link_t *link);

    /* Optional. Whether what had left at the first call, made with `mark` zeroed, has reached the
     * peer's host: UCS_OK, UCS_INPROGRESS or, logged, UCS_ERR_TIMED_OUT. Without this operation,
     * what has left is there. */
    ucs_status_t (*check_delivery)(uct_link_t *link, uct_delivery_mark_t *mark);

    /* Optional. Whether the peer is known to have closed its end or died, although `closed` has yet
     * to say so. Progress then leads to `closed`. */
    int (*has_ended)(uct_link_t *link);

    /* Optional. Has frames count as having left only while about so many bytes, at most, wait in
     * the host to be sent. 0: as it was at first. */
    void (*limit_unsent)(uct_link_t *link, size_t bytes);

    /* The rest is called by the base class only. */

    /* For links with a handshake. Fills in, and takes in, the transport's part of a hello. The side
     * that accepted unpacks before it packs. On an error, they leave the cause with
     * uct_link_explain(). */
    ucs_status_t (*pack_hello)(uct_link_t *link, uct_hello_data_t *hello_data);
    ucs_status_t (*unpack_hello)(uct_link_t *link, uct_hello_data_t *hello_data);

    /* Optional, for frames that take another way than the handshake. Whether that way works, which
     * the side that connected asks after `unpack_hello`, and again for as long as it is
     * UCS_INPROGRESS. */
    ucs_status_t (*probe)(uct_link_t *link);

    /* The link has been chosen: start to carry frames. */
    void (*start)(uct_link_t *link);

    /* Stops a started link. What has left, or is held, still arrives; a last frame that was
     * committed with UCT_SEND_MORE is sent too, but not waited for. The transport calls
     * uct_link_release() once it no longer needs the link, now or later. */
    void (*stop)(uct_link_t *link);

    /* Closes the socket, if it is still open, and frees the link. One that never started may be
     * freed on the service thread. */
    void (*destroy)(uct_link_t *link);

    /* Optional, for a link that can outlive its connection (resume.h). The hello's data is then not
     * the transport's. */
    const struct uct_resume_ops *resume;
} uct_link_ops_t;

/* `data` is valid during the call only, and may have any alignment. */
typedef void (*uct_frame_handler_t)(uct_link_t *link, const uint8_t *data, size_t length,
                                    uint8_t type);

typedef struct {
    /* By type. A frame of a type that has none fails the link. */
    uct_frame_handler_t frame[UCT_FRAME_TYPES];

    /* Optional. Where the next bytes of bulk payload belong, and in *length how many fit there; or
     * NULL. A pointer is always followed by one `placed`, with the number stored, which may be 0.
     * Otherwise bulk frames go to their handler, and a gathered one may be cut at any multiple of
     * UCT_FRAME_GRAIN. */
    void *(*place)(uct_link_t *link, size_t *length);
    void (*placed)(uct_link_t *link, size_t length);

    /* Every held frame has left, and there may be room again. */
    void (*writable)(uct_link_t *link);

    /* Optional. Whether an operation waits for the peer. A transport that has to ask for signs of
     * life then asks more often. */
    int (*is_awaited)(uct_link_t *link);

    /* These two run on any thread under the async lock, with link->peer and link->conn_id known.
     * Whether a link has been chosen for that peer already; and the choice of this one, which
     * returns its owner, or NULL to refuse it. */
    int (*is_taken)(void *arg, const uct_link_t *link);
    void *(*admit)(void *arg, uct_link_t *link);

    void (*opened)(uct_link_t *link);

    /* A candidate has failed, or an open link has ended after delivering all that had arrived.
     * The link is closed on return. UCS_ERR_BUSY: another link won, or the peer is not ready for
     * a new one; try again later if none opens. */
    void (*closed)(uct_link_t *link, ucs_status_t status, const char *reason);

    /* Optional, and links resume only with the first three. `list_paths` gives the ways to the
     * owner's peer, best first, in an array to be freed; or NULL. `is_patient`: nobody could
     * recover from the link's end. Both run on any thread under the async lock. */
    uct_path_t *(*list_paths)(void *owner, unsigned *count_p);
    int (*is_patient)(void *owner);

    /* As `writable`, but only the frames that end by `position` have left. A link that resumes goes
     * on reading a borrowed payload until the peer has it. This may also come just before `closed`.
     */
    void (*departed)(uct_link_t *link, uint64_t position);

    /* The link has another connection. */
    void (*resumed)(uct_link_t *link);

    /* The owner's optional parts of the protocol, a bit for each, which every hello announces. */
    uint64_t features;

    /* Optional, for copy.h. Where the descriptor of the owner's directory is kept, or -1 while it
     * has none; and the handler of a link that is watched, which returns how much it has done. */
    const int *(*locate_directory)(void *arg);
    unsigned (*watched)(uct_link_t *link);
} uct_link_handlers_t;

typedef enum {
    UCT_LINK_CANDIDATE,
    UCT_LINK_OPEN,
    UCT_LINK_FAILED, /* open, but delivers no more frames; `closed` is due */
    UCT_LINK_CLOSED  /* the owner has let go */
} uct_link_state_t;

struct uct_link {
    const uct_link_ops_t      *ops;
    const uct_link_handlers_t *handlers;
    void                      *owner;
    uct_link_iface_t          *iface;
    ucs_stats_node_t *stats; /* its own once it opens, memory allowing; else the interface's */
    uct_link_state_t  state;

    /* Optional. Room for a frame that needs no reserve, and whose commit gives UCS_OK. */
    uint32_t ready_size; /* 0 while there is none */
    uint8_t *ready;

    /* With `tell_left`: the position at which the last frame that the link has taken ends. */
    uint64_t held_until;

    /* Set by the owner before a last, short frame, for which a full link may have kept room. */
    int is_at_last_frame;

    /* Set by the owner if a handler may wait for held frames, or take them for sent and block. */
    int owner_may_block;

    /* Set by the owner before the link opens, if it makes up for the link's loss by itself. The
     * link then never resumes, and `stop` drops whatever has not arrived. */
    int is_expendable;

    /* Set by uct_link_break(). */
    int      is_broken;
    uint64_t acknowledged;

    /* Copied from `ops`. The transport may add a flag until the link opens. */
    unsigned                   flags;
    const uct_one_sided_ops_t *one_sided;

    /* Set by the transport before the link opens. */
    uint32_t max_frame;
    uint32_t best_frame;  /* a longer payload is better sent apart from its head */
    uint32_t min_gather;  /* shorter stretches of memory are better copied together */
    uint32_t epoch;       /* goes with each RTS; `revoke` changes it */
    size_t   eager_limit; /* longer payloads are better kept until the receiver asks for them */

    /* Optional: why this link lacks the rendezvous get of its kind, and an errno value or 0. */
    const char *get_obstacle;
    int         get_error;
    uint16_t    peer_domain; /* the id of the peer's domain whose keys this link can use, or 0 */

    /* How often it has resumed; and the device that it has failed over to, or "". */
    unsigned num_resumptions;
    char     detour[UCT_DEVICE_NAME_MAX];

    /* resume.c's, under the async lock; or NULL. A link that has opened keeps its `resume`. */
    struct uct_resume *resume;
    struct uct_claim  *claim;

    int             said_goodbye; /* the peer closed its end on purpose */
    int             is_reporting; /* its end: `closed` is running, and may call progress */
    int             fd;
    uct_peer_t      peer;
    uct_id_t        conn_id;  /* none, or the name of a connection that has a link to itself */
    uint64_t        features; /* those of handlers->features that the peer has too */
    uct_handshake_t handshake;
    uct_task_t      task;
    ucs_list_link_t list; /* in the interface */
    ucs_status_t    status;
    char            reason[UCT_LINK_REASON_MAX];
};

/* Starts a candidate toward `peer`. Both ends of a link without a connection id agree on one link
 * for the pair, however many either starts; with a connection id, the caller's `admit` alone
 * decides. Every outcome comes through the handlers. Returns NULL only for lack of memory. */
uct_link_t *uct_link_connect(const uct_path_t *path, const uct_peer_t *peer,
                             const uct_id_t *conn_id, void *owner);

/* Starts a candidate on a connected socket, which the link takes over in any case. */
uct_link_t *uct_link_adopt(uct_link_iface_t *iface, int fd, int is_connector,
                           const uct_peer_t *peer, const uct_id_t *conn_id, void *owner);

/* Lets go of a link in any state; no handler is called for it again. */
void uct_link_close(uct_link_t *link);

/* Ends an open link: no more frames are delivered, and `closed` follows from progress. */
void uct_link_fail(uct_link_t *link, ucs_status_t status, const char *format, ...)
    UCS_F_PRINTF(3, 4);

/* Says how long payloads move, and why not faster. Returns `buffer`. */
const char *uct_link_describe_get(const uct_link_t *link, char *buffer, size_t max);

static UCS_F_ALWAYS_INLINE uint8_t *uct_link_reserve(uct_link_t *link, size_t size)
{
    return (size - 1 < link->ready_size) ? link->ready : (uint8_t *)link->ops->reserve(link, size);
}

/* Copies the payload into the reserved frame. */
static UCS_F_ALWAYS_INLINE void uct_link_fill(uct_link_t *link, void *to, const void *from,
                                              size_t length)
{
    if ((length <= UCS_COPY_LONG) || !(link->flags & UCT_LINK_CAN_FILL)) {
        ucs_copy(to, from, length);
    } else {
        link->ops->fill(link, to, from, length);
    }
}

/* For transports. */

void uct_link_init(uct_link_t *link, uct_link_iface_t *iface, const uct_link_ops_t *ops);

/* Adds to UCT_IFACE_STAT_TX_BYTES or _RX_BYTES, of the peer and of the interface at once. */
static UCS_F_ALWAYS_INLINE void uct_link_count(uct_link_t *link, unsigned counter, size_t bytes)
{
    ucs_stats_add(link->stats, counter, bytes);
}

/* Records why a step failed, and returns `status`. */
ucs_status_t uct_link_explain(uct_link_t *link, ucs_status_t status, const char *format, ...)
    UCS_F_PRINTF(3, 4);

/* Ends an open link whose peer has gone, by a goodbye or without one. */
void uct_link_lose_peer(uct_link_t *link);

/* Ends an open link whose connection has failed, so that the peer may be alive and lack frames that
 * had left. Its host is known to have those that end by the position `acknowledged`, which is 0 for
 * a link without `tell_left`. */
void uct_link_break(uct_link_t *link, uint64_t acknowledged, ucs_status_t status,
                    const char *format, ...) UCS_F_PRINTF(4, 5);

/* Closes the socket now and has the owner free the link. From any thread. */
void uct_link_release(uct_link_t *link);

void uct_link_reject_frame(uct_link_t *link, uint8_t type, size_t length);

static UCS_F_ALWAYS_INLINE void uct_link_deliver(uct_link_t *link, uint8_t type, const void *data,
                                                 size_t length)
{
    if (ucs_likely((type < UCT_FRAME_TYPES) && (link->handlers->frame[type] != NULL))) {
        link->handlers->frame[type](link, (const uint8_t *)data, length, type);
    } else {
        uct_link_reject_frame(link, type, length);
    }
}

/* For the base class. */

/* Under the async lock. */
void uct_link_destroy(uct_link_t *link);

END_C_DECLS

#endif
