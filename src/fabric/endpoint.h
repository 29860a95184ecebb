/* The base class of everything that is a fid_ep: endpoints of each type, their contexts, shared
 * receive contexts and aliases. It does the binding, the flags, the options and the closing. */
#ifndef FAB_ENDPOINT_H
#define FAB_ENDPOINT_H

#include "completion.h"

#include <rdma/fi_cm.h>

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

/* All of these are called inside the hub. */
typedef struct {
    /* Called once, after the base has checked what is bound. It sets `driver`, if it has one. */
    int (*enable)(fab_ep_t *ep);

    /* Ends the operation with that context by an FI_ECANCELED entry, if it still can. */
    void (*cancel)(fab_ep_t *ep, void *context);

    /* Optional. It has been given an address vector, whose entry is now gone. */
    void (*forget_peer)(fab_ep_t *ep, size_t index);

    /* Drops what is pending, silently. The base then unbinds it and frees it. */
    void (*close)(fab_ep_t *ep);

    int needs_av;
    int needs_eq;
} fab_ep_class_t;

struct fab_ep {
    struct fid_ep fid;
    fab_domain_t *domain;
    fab_ep_t     *base; /* itself, unless it is an alias: then only its flags are its own */
    uint64_t      tx_flags, rx_flags;

    struct fab_station *station; /* of those that run on the engine */
    struct fab_inbox   *inbox;
    int                 is_enabled;
    uint64_t            caps;
    fab_side_t          tx, rx;
    fab_counter_t      *counters[FAB_COUNT_KINDS];
    fab_av_t           *av;

    const fab_ep_class_t *cls;
    struct fi_info       *info;
    fab_driver_t         *driver; /* in the hub, by the derived class's doing */
    fab_eq_t             *eq;
    fab_ep_t             *shared_rx;
    struct fab_stx       *shared_tx;
    fab_av_watch_t        av_watch;
    fab_users_t           users;
    size_t                min_multi_recv;
    int                   is_closing;
};

static UCS_F_ALWAYS_INLINE fab_ep_t *fab_ep_of(const struct fid_ep *fid)
{
    return (fab_ep_t *)(uintptr_t)fid;
}

/* Makes a zeroed object of `size` bytes that starts with the base. Its tables of operations all
 * refuse, until the caller replaces them. NULL without memory. */
fab_ep_t *fab_ep_new(fab_domain_t *domain, const struct fi_info *info, const fab_ep_class_t *cls,
                     size_t size, void *context);

int fab_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep_p,
                void *context);

/* The constructors that fab_ep_open() chooses among, for an `info` that it has checked. */
int fab_connectionless_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                            void *context);
int fab_connected_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                       void *context);
int fab_datagram_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                      void *context);

#endif
