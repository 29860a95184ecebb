/* Two processes exchange tagged messages. */
#include "common.h"

enum { GREETING_TAG = 42 };

static void greet(ucp_worker_h worker, int fd, const char *name)
{
    const ucp_request_param_t plain    = {0};
    char                      peer[16] = "";
    ucp_ep_h                  ep       = connect_to_peer(worker, fd);
    ucs_status_ptr_t          receive;

    /* The receive comes first, as a send may not complete until it is matched. */
    receive = ucp_tag_recv_nbx(worker, peer, sizeof(peer) - 1, GREETING_TAG, UINT64_MAX, &plain);
    wait_for(worker, ucp_tag_send_nbx(ep, name, strlen(name), GREETING_TAG, &plain), "send");
    wait_for(worker, receive, "receive");
    printf("the %s has heard from the %s\n", name, peer);

    wait_for(worker, ucp_ep_close_nbx(ep, &plain), "close the endpoint");
}

static void parent(ucp_context_h context, ucp_worker_h worker, int fd)
{
    (void)context;
    greet(worker, fd, "parent");
}

static void child(ucp_context_h context, ucp_worker_h worker, int fd)
{
    (void)context;
    greet(worker, fd, "child");
}

int main(void)
{
    return run_pair(UCP_FEATURE_TAG, parent, child);
}
