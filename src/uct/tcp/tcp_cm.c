/* The TCP connection manager's settings, listener and class. */
#include "tcp_cm.h"

#include <uct/cm/cm_ip.h>
#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>

#include <errno.h>

typedef struct {
    uct_cm_config_t super;
    double          silence_timeout;
} uct_tcp_cm_config_t;

typedef struct {
    uct_cm_listener_t super;
    uct_acceptor_t    acceptor;
} uct_tcp_cm_listener_t;

static ucs_config_field_t uct_tcp_cm_config_table[] = {
    {"CM_", "", NULL, ucs_offsetof(uct_tcp_cm_config_t, super),
     UCS_CONFIG_TYPE_TABLE(uct_cm_config_table)},

    {"SILENCE_TIMEOUT", "30s",
     "How long a peer's host may leave the kernel's probes unanswered before the connection\n"
     "fails. A stopped or busy process is not affected, as its kernel answers for it.",
     ucs_offsetof(uct_tcp_cm_config_t, silence_timeout), UCS_CONFIG_TYPE_TIMEOUT},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_tcp_cm_config_table, "TCP connection manager", "TCP_CM_",
                         uct_tcp_cm_config_t);

static UCS_CLASS_INIT_FUNC(uct_tcp_cm_t, const uct_component_t *component, uct_worker_h worker,
                           const uct_cm_config_t *config)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_cm_t, component, worker, config);

    self->silence_timeout = ucs_derived_of(config, const uct_tcp_cm_config_t)->silence_timeout;
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_tcp_cm_t)
{
}

UCS_CLASS_DEFINE(uct_tcp_cm_t, uct_cm_t);
static UCS_CLASS_DEFINE_NEW_FUNC(uct_tcp_cm_t, uct_cm_t, const uct_component_t *, uct_worker_h,
                                 const uct_cm_config_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_tcp_cm_t, uct_cm_t);

/* Explains errno, and closes the socket. */
static ucs_status_t uct_tcp_cm_fail_address(const struct sockaddr_storage *address, int *fd_p)
{
    ucs_fd_close(fd_p);
    return uct_cm_ip_refuse_address(address, errno);
}

ucs_status_t uct_tcp_cm_socket(const uct_cm_t *cm, int family, const struct sockaddr_storage *local,
                               int *fd_p)
{
    int error;

    *fd_p = ucs_socket_open(family, SOCK_STREAM);
    if (*fd_p < 0) {
        error = errno;
        ucs_error("cannot open a TCP socket for %s: %s", (family == AF_INET) ? "IPv4" : "IPv6",
                  uct_socket_strerror(error));
        return ucs_sys_error(error);
    }

    /* For clients too: a port that one happened to use may be the next server's. */
    ucs_socket_set(*fd_p, SOL_SOCKET, SO_REUSEADDR, cm->config.reuse_addr);

    if ((local != NULL) &&
        (bind(*fd_p, (const struct sockaddr *)local, ucs_inet_length(local)) < 0)) {
        return uct_tcp_cm_fail_address(local, fd_p);
    }
    return UCS_OK;
}

static UCS_CLASS_INIT_FUNC(uct_tcp_cm_listener_t, uct_cm_t *cm,
                           const struct sockaddr_storage *address,
                           const uct_listener_params_t   *params)
{
    socklen_t    size = sizeof(self->super.address);
    ucs_status_t status;
    int          fd;

    UCS_CLASS_CALL_SUPER_INIT(uct_cm_listener_t, cm, address, params);

    status = uct_tcp_cm_socket(cm, address->ss_family, address, &fd);
    if (status != UCS_OK) {
        return status;
    }

    if ((listen(fd, self->super.backlog) < 0) ||
        (getsockname(fd, (struct sockaddr *)&self->super.address, &size) < 0)) {
        return uct_tcp_cm_fail_address(address, &fd);
    }

    self->super.acceptor = &self->acceptor;
    return uct_acceptor_start(&self->acceptor, cm->async, fd, uct_tcp_cm_ep_accept, &self->super);
}

static UCS_CLASS_CLEANUP_FUNC(uct_tcp_cm_listener_t)
{
    uct_acceptor_stop(&self->acceptor);
}

UCS_CLASS_DEFINE(uct_tcp_cm_listener_t, uct_cm_listener_t);
static UCS_CLASS_DEFINE_NEW_FUNC(uct_tcp_cm_listener_t, uct_cm_listener_t, uct_cm_t *,
                                 const struct sockaddr_storage *, const uct_listener_params_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_tcp_cm_listener_t, uct_cm_listener_t);

const uct_cm_class_t uct_tcp_cm_class = {
    .name             = "tcp",
    .config           = UCS_CONFIG_GET_TABLE(uct_tcp_cm_config_table),
    .max_private_data = UCT_CM_PRIVATE_DATA_MAX,
    .cm_new           = UCS_CLASS_NEW_FUNC_NAME(uct_tcp_cm_t),
    .cm_delete        = UCS_CLASS_DELETE_FUNC_NAME(uct_tcp_cm_t),
    .listener_new     = UCS_CLASS_NEW_FUNC_NAME(uct_tcp_cm_listener_t),
    .listener_delete  = UCS_CLASS_DELETE_FUNC_NAME(uct_tcp_cm_listener_t),
    .client_new       = uct_tcp_cm_client_new,
    .ep_delete        = uct_tcp_cm_ep_delete,
    .ep_send          = uct_tcp_cm_ep_send,
    .ep_close         = uct_tcp_cm_ep_close,
    .ep_suspend       = uct_tcp_cm_ep_suspend,
    .ep_resume        = uct_tcp_cm_ep_resume,
    .ep_release       = uct_tcp_cm_ep_release,
    .ep_peer_device   = uct_cm_ip_peer_device,
};
