/* Passive endpoints, and the requests that they hand to connected ones. A passive endpoint belongs
 * to no domain, so it has a poller and a worker of its own. Its lock comes after any domain's. */
#ifndef FAB_PASSIVE_H
#define FAB_PASSIVE_H

#include <fabric/ep/rx_contexts.h>
#include <ucp/wireup/listener.h>

typedef struct fab_passive fab_passive_t;

/* The handle in the info of an FI_CONNREQ. The program may still hold one when the passive endpoint
 * closes, so it then goes stale, with no endpoint or request, and lasts as long as the fabric. */
typedef struct fab_conn_request {
    struct fid                fid;
    fab_passive_t            *passive;
    ucp_conn_request_t       *request;
    struct fab_conn_request **claim; /* an endpoint's pointer to this, cleared when this goes */
    ucs_list_link_t           list;
    struct fab_conn_request  *next_stale;
} fab_conn_request_t;

int fab_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep_p,
                     void *context);

/* Binds the endpoint if need be, so that the name has a port. */
int fab_passive_name(fab_passive_t *passive, ucp_name_t *name);

/* Both consume the request. */
ucs_status_t fab_conn_request_accept(fab_conn_request_t *request, ucp_worker_t *worker,
                                     ucp_priv_data_t priv_data, ucp_ep_t **route_p);
void         fab_conn_request_refuse(fab_conn_request_t *request, ucp_priv_data_t priv_data);

void fab_conn_request_free_stale(fab_fabric_t *fabric);

/* Checks the private data of a connection. */
int fab_priv_data_of(const void *data, size_t length, ucp_priv_data_t *priv_data);

#endif
