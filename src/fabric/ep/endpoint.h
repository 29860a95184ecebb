/* The base class of everything that is a fid_ep: endpoints of each type, their contexts, shared
 * receive contexts and aliases. It does the binding, the flags, the options and the closing. */
#ifndef FAB_ENDPOINT_H
#define FAB_ENDPOINT_H

#include <fabric/av/av.h>
#include <fabric/cq/completion.h>
#include <uct/link/linger.h>

#include <rdma/fi_cm.h>

/* In a transfer's flags, where libfabric leaves room for a provider's. */
#define FAB_SILENT    (UINT64_C(1) << 60) /* an inject whose success has no entry */
#define FAB_DEFERRED  (UINT64_C(1) << 61) /* it counts on its own counter, not the endpoint's */
#define FAB_DUE       (UINT64_C(1) << 62) /* it has been accepted, so no queue is too full for it */
#define FAB_OWN_FLAGS (FAB_SILENT | FAB_DEFERRED | FAB_DUE)

typedef struct fab_ep fab_ep_t;

typedef enum {
    FAB_COUNT_SEND,
    FAB_COUNT_RECV,
    FAB_COUNT_READ,
    FAB_COUNT_WRITE,
    FAB_COUNT_REMOTE_READ,
    FAB_COUNT_REMOTE_WRITE,
    FAB_COUNT_KINDS
} fab_count_t;

/* All of these are called inside the poller. */
typedef struct {
    /* Optional. Called once, after the base has checked what is bound. */
    int (*enable)(fab_ep_t *ep);

    /* Ends the operation with that context by an FI_ECANCELED entry, if it still can. */
    void (*cancel)(fab_ep_t *ep, void *context);

    /* Drops what is pending, silently. The base then unbinds it and frees it. */
    void (*close)(fab_ep_t *ep);

    int needs_av;
    int needs_eq;
} fab_ep_class_t;

typedef struct {
    struct ucp_ep   *route; /* NULL if there is none, or while a fence holds the flow back */
    uint64_t         key;   /* of its name; or 0 */
    struct fab_flow *flow;  /* or NULL; a connection's is made on first need */
} fab_peer_t;

/* One wait for injects to leave (drain.c). */
typedef struct {
    size_t     count; /* as last seen */
    ucs_time_t deadline;
    int        has_warned;
} fab_drain_wait_t;

typedef struct {
    int              holds_exit; /* `linger` has been added */
    int              is_exiting; /* an exit is waiting, so other threads get no more injects in */
    uct_linger_t     linger;
    fab_drain_wait_t exit;
} fab_drain_t;

typedef struct {
    struct fid_stx fid;
    fab_domain_t  *domain;
} fab_shared_tx_t;

struct fab_ep {
    struct fid_ep fid;
    fab_domain_t *domain;
    fab_ep_t     *base; /* itself, unless it is an alias: then only its flags are its own */
    uint64_t      tx_flags, rx_flags;

    uint64_t       caps;
    fab_side_t     tx, rx;
    fab_counter_t *counters[FAB_COUNT_KINDS];

    /* For every type but raw datagrams, which do not run on the engine. */
    fab_peer_t             *peers;
    size_t                  num_peers;
    uint64_t                address_mask; /* 0 if it is connected, and so ignores addresses */
    struct fab_inbox       *inbox;        /* NULL if it cannot receive */
    int                     is_directed;
    int                     has_plain_recvs; /* not ordered, shared or lost */
    int                     completes_in_order;
    size_t                  num_unreported; /* receives that are over, but must wait their turn */
    ucs_status_t            lost_peer; /* why a connection will bring no more messages; or UCS_OK */
    uint64_t                tx_order;
    ucs_list_link_t         claims;
    struct fab_rx_contexts *contexts; /* NULL for a shared context */

    ucs_list_link_t flows;
    ucs_list_link_t losses; /* ended flows, until the program has read what they lost */
    size_t          copied; /* the charges of its flows */
    fab_drain_t     drain;

    const fab_ep_class_t *cls;
    struct fi_info       *info;
    int                   is_enabled;
    int                   is_closing;
    fab_users_t           users;
    size_t                min_multi_recv;
    fab_av_t             *av;
    fab_av_watch_t        av_watch;
    fab_eq_t             *eq;
    fab_ep_t             *shared_rx;
    ucs_list_link_t       sharing; /* in the sharers of shared_rx */
    ucs_list_link_t       sharers; /* of a shared receive context */
};

static UCS_F_ALWAYS_INLINE fab_ep_t *fab_ep_of(const struct fid_ep *fid)
{
    return (fab_ep_t *)(uintptr_t)fid;
}

/* Makes a zeroed object of `size` bytes that starts with the base. Its tables of operations all
 * refuse, until the caller replaces them. NULL without memory. */
fab_ep_t *fab_ep_new(fab_domain_t *domain, const struct fi_info *info, const fab_ep_class_t *cls,
                     size_t size, void *context);

/* Undoes fab_ep_new(), for a constructor that has failed. */
void fab_ep_free(fab_ep_t *ep);

/* Does nothing to an endpoint that is enabled. Outside the poller. */
int fab_ep_enable(fab_ep_t *ep);

/* The fi_ops_cm of an endpoint that makes no connections. */
#define FAB_NAMING_OPS(_setname, _getname, _join)                                       \
    {                                                                                   \
        sizeof(struct fi_ops_cm), _setname, _getname, FAB_UNSUPPORTED, FAB_UNSUPPORTED, \
            FAB_UNSUPPORTED, FAB_UNSUPPORTED, FAB_UNSUPPORTED, FAB_UNSUPPORTED, _join   \
    }

int fab_option_get(fid_t fid, int level, int name, void *value, size_t *length_p);
int fab_option_set(fid_t fid, int level, int name, const void *value, size_t length);

#endif
