/* Sends a long message between two workers or, with WITH_FABRIC, two libfabric endpoints, into
 * memory that was never written, and looks at every byte. Calls are made in an order that lets the
 * sender take part in a direct copy. With END_AFTER_CLOSING, it closes the two and ends by that
 * function. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef ROUNDS
#define ROUNDS 1
#endif

enum { SIZE = 4 << 20, MAX_TURNS = 10000000 };

#define NEED(_condition) ((_condition) ? (void)0 : (void)(puts(#_condition), exit(1)))

#ifdef WITH_FABRIC

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

static void transfer(const char *from, char *to)
{
    struct fi_info        *hints = fi_allocinfo(), *info;
    struct fid_fabric     *fabric;
    struct fid_domain     *domain;
    struct fid_av         *av;
    struct fid_cq         *cq;
    struct fid_ep         *eps[2];
    struct fi_cq_err_entry entry;
    char                   name[64];
    size_t                 length = sizeof(name);
    fi_addr_t              peer;

    hints->caps          = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    NEED(fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info) == 0);
    NEED(fi_fabric(info->fabric_attr, &fabric, NULL) == 0);
    NEED(fi_domain(fabric, info, &domain, NULL) == 0);
    NEED(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL) == 0);
    NEED(fi_cq_open(domain, &(struct fi_cq_attr){0}, &cq, NULL) == 0);
    for (int i = 0; i < 2; ++i) {
        NEED(fi_endpoint(domain, info, &eps[i], NULL) == 0);
        NEED(fi_ep_bind(eps[i], &av->fid, 0) == 0);
        NEED(fi_ep_bind(eps[i], &cq->fid, FI_TRANSMIT | FI_RECV) == 0);
        NEED(fi_enable(eps[i]) == 0);
    }

    NEED(fi_getname(&eps[1]->fid, name, &length) == 0);
    NEED(fi_av_insert(av, name, 1, &peer, 0, NULL) == 1);
    NEED(fi_recv(eps[1], to, SIZE, NULL, FI_ADDR_UNSPEC, NULL) == 0);
    NEED(fi_send(eps[0], from, SIZE, NULL, peer, NULL) == 0);
    for (int turn = 0, done = 0; done < 2; ++turn) {
        NEED(turn < MAX_TURNS);
        sched_yield(); /* to the service thread, which connects */
        done += (fi_cq_read(cq, &entry, 1) == 1);
    }
#ifdef END_AFTER_CLOSING
    NEED((fi_close(&eps[0]->fid) == 0) && (fi_close(&eps[1]->fid) == 0));
    END_AFTER_CLOSING(0);
#endif
}

#else

#include <ucp/api/ucp.h>

static void transfer(const char *from, char *to)
{
    ucp_params_t    wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_ep_params_t peer   = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_context_h   context;
    ucp_worker_h    workers[2];
    ucp_address_t  *address;
    ucp_ep_h        ep;
    size_t          length;
    void           *request;

    NEED(ucp_init(&wanted, NULL, &context) == UCS_OK);
    for (int i = 0; i < 2; ++i) {
        NEED(ucp_worker_create(context, &(ucp_worker_params_t){0}, &workers[i]) == UCS_OK);
    }

    NEED(ucp_worker_get_address(workers[1], &address, &length) == UCS_OK);
    peer.address = address;
    NEED(ucp_ep_create(workers[0], &peer, &ep) == UCS_OK);
    request = ucp_tag_recv_nbx(workers[1], to, SIZE, 0, 0, &(ucp_request_param_t){0});
    NEED(UCS_PTR_IS_PTR(request));
    NEED(!UCS_PTR_IS_ERR(ucp_tag_send_nbx(ep, from, SIZE, 0, &(ucp_request_param_t){0})));
    for (int turn = 0; ucp_request_check_status(request) != UCS_OK; ++turn) {
        NEED(turn < MAX_TURNS);
        sched_yield(); /* to the service thread, which connects */
        ucp_worker_progress(workers[turn % 2]);
    }
#ifdef END_AFTER_CLOSING
    ucp_worker_destroy(workers[0]);
    ucp_worker_destroy(workers[1]);
    END_AFTER_CLOSING(0);
#endif
}

#endif

int main(void)
{
    char *from = malloc(SIZE), *to = malloc(SIZE);

    NEED((from != NULL) && (to != NULL));
    memset(from, 7, SIZE);
    for (int round = 0; round < ROUNDS; ++round) {
        transfer(from, to);
    }
    NEED(memcmp(from, to, SIZE) == 0);
    puts("received");
    fflush(stdout);
    _Exit(0);
}
