/* The base class of a transport's interface: one device, opened for one worker, that makes and
 * accepts links. Only the worker's owner calls it, except where a function says otherwise. */
#ifndef UCT_LINK_IFACE_H
#define UCT_LINK_IFACE_H

#include "linger.h"
#include "link.h"

#include <uct/md/component.h>
#include <ucs/stats/stats.h>
#include <ucs/type/class.h>

#include <net/if.h>
#include <sys/socket.h>

BEGIN_C_DECLS

enum {
    UCT_IFACE_ADDRESS_MAX = 96, /* bytes that pack_address may write */
    UCT_IFACE_PATHS_MAX   = 4,  /* paths that one such address may give */
    UCT_PATH_NAME_MAX     = 112
};

enum {
    UCT_IFACE_CAN_SLEEP = UCS_BIT(0), /* arm will be used, which may cost its peers a fence */
    UCT_IFACE_NO_LISTEN = UCS_BIT(1), /* it only adopts sockets, and has no address */
    UCT_IFACE_NO_DIRECT = UCS_BIT(2)  /* it neither reads nor writes a peer's memory */
};

enum { UCT_IFACE_IDLE_POLLS = 16384 }; /* before parking */

enum {
    UCT_IFACE_STAT_TX_BYTES,
    UCT_IFACE_STAT_RX_BYTES,
    UCT_IFACE_STAT_RESUMPTIONS,
    UCT_IFACE_STAT_LINKS,
    UCT_IFACE_STATS
};

/* How a path's packets find the peer. */
typedef enum {
    UCT_REACH_DIRECT, /* no router is in the way, or the transport does not use IP's */
    UCT_REACH_ROUTED, /* by a route out of the path's device, which uct_ip_check_route() confirms */
    UCT_REACH_INDIRECT /* out of some other device, if at all, so it adds no capacity of its own */
} uct_reach_t;

/* One way in which a peer might be reached. */
struct uct_path {
    uct_link_iface_t *iface;
    unsigned          rank;       /* lower is better */
    int               is_certain; /* if it connects, no one but the peer can be there */
    int is_fallback; /* only for want of a better: it does not race one that has connected */

    /* Set by whoever connects. Silence on this path is more likely a fault than a stopped peer, or
     * keeps another path waiting, so a transport that cannot tell them apart gives up soon. */
    int is_doubted;

    struct sockaddr_storage address;
    char                    name[UCT_PATH_NAME_MAX];

    /* For a path to an IP address; otherwise zero. One interface may serve several devices. */
    struct sockaddr_storage local; /* to bind; with no family, the kernel chooses */
    uct_reach_t             reach;
    int      may_go_astray; /* an address at either end is of a kind that many hosts have */
    char     device[IFNAMSIZ], remote_device[IFNAMSIZ];
    unsigned speed, remote_speed; /* of those devices, in Mb/s; 0 if unknown */
};

/* In Mb/s. Virtual machines' adapters do not tell their speed. They count as faster than a
 * management adapter, and slower than any that is known to be fast. */
enum { UCT_PATH_GUESSED_SPEED = 2000 };

/* The speed of the slower end. */
static inline unsigned uct_path_speed(const uct_path_t *path)
{
    unsigned local  = path->speed ? path->speed : (unsigned)UCT_PATH_GUESSED_SPEED;
    unsigned remote = path->remote_speed ? path->remote_speed : (unsigned)UCT_PATH_GUESSED_SPEED;

    return (local < remote) ? local : remote;
}

struct uct_link_iface_args {
    const uct_component_t     *component;
    uct_base_worker_t         *worker;
    const char                *dev_name;
    const void                *config;
    const uct_peer_t          *self;
    unsigned                   flags;
    const uct_link_handlers_t *handlers;
    void                      *handlers_arg;
    ucs_stats_node_t          *stats_root;
};

typedef struct {
    /* Returns the length, which may be 0. */
    size_t (*pack_address)(uct_link_iface_t *iface, uint8_t address[UCT_IFACE_ADDRESS_MAX]);

    /* Lists the paths to a peer's interface of the same component; none if it is out of reach or
     * the bytes are not an address. The array comes zeroed. */
    unsigned (*list_paths)(uct_link_iface_t *iface, const uct_peer_t *peer, const uint8_t *address,
                           size_t length, uct_path_t paths[UCT_IFACE_PATHS_MAX]);

    /* From any thread, under the async lock. NULL for lack of memory. */
    uct_link_t *(*link_new)(uct_link_iface_t *iface);

    /* Sets link->fd, or what the link's handshake uses instead, to a connection that is made
     * (UCS_OK) or under way (UCS_INPROGRESS). An interface without this has only links that lead
     * back to itself, and no handshake. */
    ucs_status_t (*connect)(uct_link_t *link, const uct_path_t *path);

    /* Runs from the worker's progress queue, between uct_link_iface_set_polled(1) and (0). */
    ucs_callback_t progress;

    /* Makes event_fd readable at the next event. UCS_ERR_BUSY: progress has work to do first. */
    ucs_status_t (*arm)(uct_link_iface_t *iface);

    /* Closes the links that are still there; that may wait for data to drain. */
    void (*destroy)(uct_link_iface_t *iface);
} uct_link_iface_ops_t;

struct uct_link_iface {
    const uct_link_iface_ops_t *ops;
    const uct_component_t      *component;
    uct_base_worker_t          *worker;
    ucs_stats_node_t           *stats;
    const uct_link_handlers_t  *handlers;
    void                       *handlers_arg;
    unsigned                    flags;
    int                         event_fd; /* the worker's epoll set, on which it sleeps */
    int                         poll_fd;  /* an epoll set of this interface's links alone, or -1 */
    int                         progress_id;
    ucs_time_t      connect_timeout; /* set by a transport whose connect may take time */
    ucs_list_link_t links;           /* under the async lock */
    uint8_t        *spare_carry;     /* for framing.c; or NULL */
    uct_peer_t      self;
    char            dev_name[UCT_DEVICE_NAME_MAX];

    /* For parking: an idle interface leaves the progress queue, and so makes no system call while
     * another transport is busy. The service thread watches for its next event. */
    unsigned          num_open; /* links */
    unsigned          idle_polls;
    int               is_parked;
    ucs_async_watch_t park_watch;
    uct_task_t        unpark_task; /* may be posted from any thread */

    /* Set by a transport whose links resume: how long a peer may be out of reach, whether the user
     * has chosen that or the time to connect, and the variable for the first. */
    ucs_time_t  silence;
    int         is_silence_set, is_connect_timeout_set;
    const char *silence_setting;

    /* Rough figures, for estimates only: seconds, and bytes a second. */
    double latency;
    double bandwidth;

    /* The sockets at which it listens. */
    unsigned       num_acceptors;
    uct_acceptor_t acceptors[UCT_IFACE_PATHS_MAX];
};

UCS_CLASS_DECLARE(uct_link_iface_t, const uct_link_iface_ops_t *, const uct_link_iface_args_t *);

/* For how long to try to reach a peer. One who cannot recover from an error is patient, and by
 * default tries for about as long as TCP would. */
static inline ucs_time_t uct_link_iface_patience(const uct_link_iface_t *iface, int is_patient)
{
    return (is_patient && !iface->is_silence_set) ? (15 * 60 * UCS_NSEC_PER_SEC) : iface->silence;
}

/* For transports. */

/* Takes the timeouts for a peer out of reach, in seconds, where INFINITY stands for "auto".
 * Replaces that in *silence_p with `usual`. */
void uct_link_iface_set_patience(uct_link_iface_t *iface, const char *setting, double *silence_p,
                                 double usual, double connect_timeout);

/* Makes poll_fd, for a transport whose progress asks epoll which links to read. Logs a failure. */
ucs_status_t uct_link_iface_open_poll_set(uct_link_iface_t *iface);

/* Gives each connection that arrives at `fd` to the handshake, from now on and on the service
 * thread. Takes over `fd`, a non-blocking socket that listens, also on failure.
 * UCS_ERR_EXCEEDS_LIMIT: the interface has UCT_IFACE_PATHS_MAX such sockets already. */
ucs_status_t uct_link_iface_listen(uct_link_iface_t *iface, int fd);

void uct_link_iface_set_polled(uct_link_iface_t *iface, int is_polled);

/* For a transport that parks. A link has started (1) or stopped (-1). */
void uct_link_iface_count_open(uct_link_iface_t *iface, int change);

/* For progress that has found nothing. Returns whether it is time to try to park. */
static UCS_F_ALWAYS_INLINE int uct_link_iface_note_idle(uct_link_iface_t *iface)
{
    return ++iface->idle_polls >= UCT_IFACE_IDLE_POLLS;
}

/* Parks the interface if that pays, and returns whether it has. It is unparked when poll_fd is
 * readable; a transport without poll_fd posts unpark_task itself. */
int  uct_link_iface_try_park(uct_link_iface_t *iface);
void uct_link_iface_unpark(uct_link_iface_t *iface);

/* For a send, which is likely to be answered. */
static UCS_F_ALWAYS_INLINE void uct_link_iface_note_busy(uct_link_iface_t *iface)
{
    iface->idle_polls = 0;
    if (ucs_unlikely(iface->is_parked)) {
        uct_link_iface_unpark(iface);
    }
}

/* A call has left work for progress, of which a thread that is already asleep knows nothing. */
void uct_link_iface_want_progress(uct_link_iface_t *iface);

/* Changes the events for which poll_fd and a sleeper watch the link's socket; 0 means none.
 * If that cannot be done, the link fails. */
void uct_link_iface_watch(uct_link_t *link, uint32_t *events_p, uint32_t events);

/* As uct_link_iface_watch(), for a descriptor other than the link's socket. */
void uct_link_iface_watch_fd(uct_link_t *link, int fd, uint32_t *events_p, uint32_t events);

/* The body of a uct_linger_check_t. Calls `check` for every link, under the async lock, and sums up
 * its UCT_LINGER_* answers. */
int uct_link_iface_check_at_exit(uct_link_iface_t *iface, int (*check)(uct_link_t *link));

/* Whether the peer is in this process, where the thread that waits for it may have to drive it. */
static inline int uct_link_is_local(const uct_link_t *link)
{
    return link->peer.process_id == link->iface->self.process_id;
}

/* The two halves of a destructor. The first stops listening and lets go of every link. The second
 * frees the links, whether they have drained or not. */
void uct_link_iface_close_links(uct_link_iface_t *iface);
void uct_link_iface_destroy_links(uct_link_iface_t *iface);

END_C_DECLS

#endif
