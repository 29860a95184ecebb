/* Two processes exchange tagged messages. Each makes a worker, learns the other's address through a
 * socket pair, sends a greeting and receives one. Build it with:
 *
 *     cc hello.c $(pkg-config --cflags --libs weft) -o hello
 */
#include <ucp/api/ucp.h>

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GREETING_TAG = 42, TIME_LIMIT_SECONDS = 20 };

static void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        errx(1, "%s: %s", what, ucs_status_string(status));
    }
}

/* A call that ends in _nbx returns NULL if it is done, an error, or a request to wait for. */
static void wait_for(ucp_worker_h worker, ucs_status_ptr_t request, const char *what)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
        }
        ucp_request_free(request);
    }
    check(status, what);
}

/* UCP leaves it to the program to pass addresses around. */
static ucp_ep_h connect_to_peer(ucp_worker_h worker, int fd)
{
    char              peer[4096];
    ucp_worker_attr_t self   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t   params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address    = (const ucp_address_t *)peer};
    ucp_ep_h          ep;

    check(ucp_worker_query(worker, &self), "query the worker");
    if ((send(fd, self.address, self.address_length, MSG_NOSIGNAL) < 0) ||
        (recv(fd, peer, sizeof(peer), 0) <= 0)) {
        errx(1, "the other process has ended before giving its address");
    }
    ucp_worker_release_address(worker, self.address);

    check(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    return ep;
}

static void greet(const char *name, int fd)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};

    const ucp_request_param_t plain    = {0};
    char                      peer[16] = "";
    ucp_context_h             context;
    ucp_worker_h              worker;
    ucp_ep_h                  ep;
    ucs_status_ptr_t          receive;

    /* A receive names no peer, so it would wait for ever for one that has failed. */
    alarm(TIME_LIMIT_SECONDS);

    check(ucp_init(&params, NULL, &context), "create a context");
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker), "create a worker");
    ep = connect_to_peer(worker, fd);

    /* The receive comes first, as a send may not complete until it is matched. */
    receive = ucp_tag_recv_nbx(worker, peer, sizeof(peer) - 1, GREETING_TAG, UINT64_MAX, &plain);
    wait_for(worker, ucp_tag_send_nbx(ep, name, strlen(name), GREETING_TAG, &plain), "send");
    wait_for(worker, receive, "receive");
    printf("the %s has heard from the %s\n", name, peer);

    wait_for(worker, ucp_ep_close_nbx(ep, &plain), "close the endpoint");
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

int main(void)
{
    int   fds[2], status;
    pid_t child;

    if ((socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) != 0) || ((child = fork()) < 0)) {
        err(1, "cannot start the second process");
    }

    if (child == 0) {
        close(fds[0]);
        greet("child", fds[1]);
        return 0;
    }

    close(fds[1]);
    greet("parent", fds[0]);
    return (waitpid(child, &status, 0) != child) || (status != 0);
}
