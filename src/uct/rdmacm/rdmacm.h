/* The connection manager on librdmacm. Its connections carry no data: they introduce two workers,
 * which then open a link. Everything here runs under the worker's async lock. */
#ifndef UCT_RDMACM_H
#define UCT_RDMACM_H

#include <uct/cm/cm.h>

#include <rdma/rdma_cma.h>

BEGIN_C_DECLS

/* Private data arrives padded with zeros, so it starts with a header: "Wf", the wire version and
 * the length of the rest. The limits are InfiniBand's, which RoCE shares. */
enum { UCT_RDMACM_HEADER_SIZE = 4, UCT_RDMACM_MAX_REQUEST = 56, UCT_RDMACM_MAX_ACCEPT = 196 };

/* A copy of an event. The original is acknowledged at once, as its id could not be destroyed or
 * moved until then. */
typedef struct {
    enum rdma_cm_event_type type;
    int                     status;
    struct rdma_cm_id      *id;
    size_t                  length;
    uint8_t                 data[UINT8_MAX];
} uct_rdmacm_event_t;

typedef struct {
    uct_cm_ep_t        super;
    struct rdma_cm_id *id; /* NULL once it is closed */
    struct ibv_cq     *cq;
    struct ibv_qp     *qp;
    int                error; /* of a call that has failed, which `failure` then reports */
    ucs_async_watch_t  watch;
    ucs_async_timer_t  failure;
} uct_rdmacm_ep_t;

/* A non-blocking channel; or NULL, with errno set. */
struct rdma_event_channel *uct_rdmacm_channel_open(void);
void                       uct_rdmacm_channel_close(struct rdma_event_channel *channel);

/* Returns 0 if no event is waiting. */
int uct_rdmacm_next_event(struct rdma_event_channel *channel, uct_rdmacm_event_t *event);

/* An id on a channel of its own, bound to `local` unless that is NULL. Logs a failure. */
ucs_status_t uct_rdmacm_id_open(const uct_cm_t *cm, const struct sockaddr_storage *local,
                                struct rdma_cm_id **id_p);
void         uct_rdmacm_id_close(struct rdma_cm_id *id);

/* Takes over the id of a request. */
void uct_rdmacm_ep_arrive(uct_cm_listener_t *listener, const uct_rdmacm_event_t *request);

/* The endpoint's share of uct_cm_class_t. */
ucs_status_t uct_rdmacm_ep_connect(uct_cm_ep_t *ep, const struct sockaddr_storage *local);
ucs_status_t uct_rdmacm_ep_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg);
void         uct_rdmacm_ep_close(uct_cm_ep_t *ep);
void         uct_rdmacm_ep_suspend(uct_cm_ep_t *ep);
ucs_status_t uct_rdmacm_ep_resume(uct_cm_ep_t *ep);

/* Points `msg`, whose type it keeps, at the user's part of the private data. 0: it is not Weft's.
 */
int uct_rdmacm_unpack(const uct_rdmacm_event_t *event, uct_cm_msg_t *msg);

END_C_DECLS

#endif
