/* The UDP transport: each link is a stream of frames on the interface's stack. Only the worker's
 * owner touches what is here, unless a comment says otherwise. */
#ifndef UCT_UDP_H
#define UCT_UDP_H

#include "udp_stack.h"

#include <uct/link/framing.h>
#include <uct/link/ip.h>

BEGIN_C_DECLS

typedef struct {
    ucs_range_spec_t port_range;
    size_t           window;
    int              offload;
    double           connect_timeout;
    double           keepalive_interval;
    double           silence_timeout;
    double           drain_timeout;
} uct_udp_config_t;

typedef struct uct_udp_iface uct_udp_iface_t;

typedef struct {
    uct_link_t        super;
    uct_udp_stream_t *stream; /* from connecting or arrival until the link is destroyed */
    uct_framing_t     framing;
    uct_burst_t       burst;
    double            connect_timeout;
    uct_udp_iface_t  *counted_by; /* among its open links */

    /* For a link that resumes, under the async lock. */
    ucs_async_timer_t alert;
    ucs_list_link_t   guest;       /* in the interface that its stream has moved to */
    int               is_draining; /* it is stopped, and not released yet */
} uct_udp_link_t;

struct uct_udp_iface {
    uct_link_iface_t super;
    uct_udp_stack_t  stack;
    uct_udp_inbox_t  inbox;
    int              has_held; /* a link has held frames since progress last looked */
    unsigned         hot_port; /* the last that had input; the others are read less often */
    unsigned         batch;    /* slots to ask for */

    /* Whether the sockets are in the worker's epoll set. It changes under the async lock. */
    int      is_armed;
    unsigned busy_polls; /* since the last arming */

    /* With many links, probes are rare, so the links that an operation waits for get more. */
    ucs_async_timer_t keepalive_timer;
    uct_task_t        keepalive_task;
    int               may_be_waiting; /* set by any traffic; the service thread reads it */

    uct_acceptor_t   acceptor; /* the pending accepts; under the async lock */
    uct_udp_config_t config;
    uct_ip_ports_t   ports;
    uct_orphan_t     orphan; /* the stack outlasts the rest */
    ucs_list_link_t  guests; /* under the async lock */
};

static inline uct_udp_link_t *uct_udp_link(uct_link_t *link)
{
    return ucs_derived_of(link, uct_udp_link_t);
}

static inline uct_udp_iface_t *uct_udp_iface(uct_link_iface_t *iface)
{
    return ucs_derived_of(iface, uct_udp_iface_t);
}

/* Under the stack's lock, or the async lock. After a failover this is not the link's own. */
static inline uct_udp_iface_t *uct_udp_iface_of_stream(const uct_udp_stream_t *stream)
{
    return ucs_container_of(stream->stack, uct_udp_iface_t, stack);
}

/* udp_link.c */
uct_link_t  *uct_udp_link_new(uct_link_iface_t *iface);
ucs_status_t uct_udp_link_connect(uct_link_t *link, const uct_path_t *path);
void         uct_udp_link_on_news(uct_udp_stream_t *stream);

/* udp_send.c */
void        *uct_udp_reserve(uct_link_t *link, size_t size);
ucs_status_t uct_udp_commit(uct_link_t *link, uint8_t type, size_t size, uct_send_mode_t mode);
ucs_status_t uct_udp_gather(uct_link_t *link, const void *data, size_t *length_p);
uint64_t     uct_udp_tell_left(uct_link_t *link);
ucs_status_t uct_udp_check_delivery(uct_link_t *link, uct_delivery_mark_t *mark);

/* udp_resume.c. Under the async lock, but for the last. */
extern const uct_resume_ops_t uct_udp_resume_ops;

void uct_udp_resume_init(uct_udp_link_t *link);

/* Leaves the link's stream to deal with trouble by itself. */
void uct_udp_resume_stop(uct_udp_link_t *link);

/* The port for a claim on that path: `port`, unless the device has another address by now. */
uct_udp_port_t *uct_udp_resume_find_port(uct_udp_iface_t *iface, uct_udp_port_t *port,
                                         const uct_path_t *path);

int uct_udp_check_moved_at_exit(uct_udp_stack_t *stack);

/* udp_keepalive.c */
void uct_udp_keepalive_init(uct_udp_iface_t *iface);
void uct_udp_keepalive_cleanup(uct_udp_iface_t *iface);

/* The number of links has changed. */
void uct_udp_keepalive_adjust(uct_udp_iface_t *iface);

/* udp_progress.c */
unsigned     uct_udp_progress(void *arg);
ucs_status_t uct_udp_arm(uct_link_iface_t *iface);
void         uct_udp_count_links(uct_udp_iface_t *iface, int change);
void         uct_udp_on_ready(uct_udp_stack_t *stack);
void         uct_udp_disarm(uct_udp_stack_t *stack);

END_C_DECLS

#endif
