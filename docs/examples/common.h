/* What the examples share. Build any of them with:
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

enum { TIME_LIMIT_SECONDS = 20 };

static inline void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        errx(1, "%s: %s", what, ucs_status_string(status));
    }
}

/* A call that ends in _nbx returns NULL if it is done, an error, or a request to wait for. */
static inline void wait_for(ucp_worker_h worker, ucs_status_ptr_t request, const char *what)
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

/* UCP leaves it to the program to pass addresses and keys around. */
static inline void tell(int fd, const void *bytes, size_t length)
{
    if (send(fd, bytes, length, MSG_NOSIGNAL) < 0) {
        err(1, "cannot write to the other process");
    }
}

static inline void hear(int fd, void *bytes, size_t max)
{
    if (recv(fd, bytes, max, 0) <= 0) {
        errx(1, "the other process has ended too early");
    }
}

static inline ucp_ep_h connect_to_peer(ucp_worker_h worker, int fd)
{
    char              peer[4096];
    ucp_worker_attr_t self   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t   params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address    = (const ucp_address_t *)peer};
    ucp_ep_h          ep;

    check(ucp_worker_query(worker, &self), "query the worker");
    tell(fd, self.address, self.address_length);
    hear(fd, peer, sizeof(peer));
    ucp_worker_release_address(worker, self.address);

    check(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    return ep;
}

typedef void (*role_t)(ucp_context_h context, ucp_worker_h worker, int fd);

static inline void play(role_t role, uint64_t features, int fd)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_context_h      context;
    ucp_worker_h       worker;

    /* A tagged receive names no peer, so it would wait for ever for one that has failed. */
    alarm(TIME_LIMIT_SECONDS);

    check(ucp_init(&params, NULL, &context), "create a context");
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker), "create a worker");
    role(context, worker, fd);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

/* Runs two processes, each with a worker and one end of a socket pair. Returns an exit status. */
static inline int run_pair(uint64_t features, role_t parent, role_t child)
{
    int   fds[2], status;
    pid_t pid;

    if ((socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) != 0) || ((pid = fork()) < 0)) {
        err(1, "cannot start the second process");
    }

    close(fds[pid != 0]);
    play((pid == 0) ? child : parent, features, fds[pid == 0]);
    return (pid != 0) && ((waitpid(pid, &status, 0) != pid) || (status != 0));
}
