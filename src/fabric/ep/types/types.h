/* The types of endpoint and context that run on the engine. Passive endpoints are in passive.h. */
#ifndef FAB_TYPES_H
#define FAB_TYPES_H

#include <fabric/ep/transfer/xfer.h>

int fab_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep_p,
                      void *context);
int fab_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
                       struct fid_stx **shared_p, void *context);
int fab_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **ep_p,
                       void *context);

/* For an `info` that fab_info_check() has passed. */
int fab_connectionless_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                            void *context);
int fab_connected_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                       void *context);

/* connectionless.c. For an endpoint that owns its receive contexts, scalable or not. */

typedef struct {
    fab_ep_t          super;
    fab_rx_contexts_t contexts;
    ucp_name_t        source; /* where it is to listen */
} fab_connectionless_t;

/* Makes an object of `size` bytes that starts with such an endpoint. */
int fab_connectionless_new(fab_domain_t *domain, const struct fi_info *info, size_t size,
                           unsigned num_contexts, void *context, fab_ep_t **ep_p);

#endif
