/* The rdmacm component: its settings, event channels and listener. */
#include "rdmacm.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <uct/cm/cm_ip.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    uct_cm_listener_t  super;
    struct rdma_cm_id *id;
    ucs_async_watch_t  watch;
} uct_rdmacm_listener_t;

static ucs_config_field_t uct_rdmacm_config_table[] = {
    {"CM_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_cm_config_table)},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_rdmacm_config_table, "RDMA connection manager", "RDMA_CM_",
                         uct_cm_config_t);

void uct_rdmacm_channel_close(struct rdma_event_channel *channel)
{
    int error = errno;

    ucs_fd_close(&channel->fd);
    rdma_destroy_event_channel(channel);
    errno = error;
}

struct rdma_event_channel *uct_rdmacm_channel_open(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();

    /* A forked child that kept the descriptor would hide its parent's death. */
    if ((channel != NULL) && (((channel->fd = ucs_fd_own(channel->fd)) < 0) ||
                              (fcntl(channel->fd, F_SETFL, O_NONBLOCK) != 0))) {
        uct_rdmacm_channel_close(channel);
        return NULL;
    }
    return channel;
}

int uct_rdmacm_next_event(struct rdma_event_channel *channel, uct_rdmacm_event_t *copy)
{
    struct rdma_cm_event *event;

    if (rdma_get_cm_event(channel, &event) != 0) {
        return 0;
    }

    *copy = (uct_rdmacm_event_t){.type = event->event, .status = event->status, .id = event->id};
    if (event->param.conn.private_data != NULL) {
        copy->length = event->param.conn.private_data_len;
        memcpy(copy->data, event->param.conn.private_data, copy->length);
    }
    rdma_ack_cm_event(event);
    return 1;
}

void uct_rdmacm_id_close(struct rdma_cm_id *id)
{
    struct rdma_event_channel *channel = id->channel;

    rdma_destroy_id(id);
    uct_rdmacm_channel_close(channel);
}

/* Explains errno, and closes the id. */
static ucs_status_t uct_rdmacm_fail_address(const struct sockaddr_storage *address,
                                            struct rdma_cm_id             *id)
{
    int error = errno;

    uct_rdmacm_id_close(id);
    if (error == ENODEV) {
        ucs_diag("rdmacm cannot use the local address %s, which is not on an RDMA adapter",
                 ucs_inet_name(address).text);
        return UCS_ERR_NO_DEVICE;
    }
    return uct_cm_ip_refuse_address(address, error);
}

ucs_status_t uct_rdmacm_id_open(const uct_cm_t *cm, const struct sockaddr_storage *local,
                                struct rdma_cm_id **id_p)
{
    struct rdma_event_channel *channel = uct_rdmacm_channel_open();
    int                        reuse   = cm->config.reuse_addr;
    int                        error;

    if ((channel == NULL) || (rdma_create_id(channel, id_p, NULL, RDMA_PS_TCP) != 0)) {
        error = errno;
        ucs_error("cannot open an rdmacm id: %s", ucs_sys_strerror(error));
        if (channel != NULL) {
            uct_rdmacm_channel_close(channel);
        }
        return ucs_sys_error(error);
    }

    if (reuse) {
        rdma_set_option(*id_p, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof(reuse));
    }
    if ((local != NULL) && (rdma_bind_addr(*id_p, (struct sockaddr *)local) != 0)) {
        return uct_rdmacm_fail_address(local, *id_p);
    }
    return UCS_OK;
}

/* One event for each call, as a callback may destroy the listener. */
static void uct_rdmacm_listener_on_events(ucs_async_watch_t *watch, uint32_t events)
{
    uct_rdmacm_listener_t *listener = ucs_container_of(watch, uct_rdmacm_listener_t, watch);
    uct_rdmacm_event_t     event;

    if (!uct_rdmacm_next_event(listener->id->channel, &event)) {
        return;
    }

    if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        uct_rdmacm_ep_arrive(&listener->super, &event);
    } else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        ucs_warn("the rdmacm listener at %s takes no more requests, as its adapter was removed",
                 ucs_inet_name(&listener->super.address).text);
        ucs_async_watch_stop(watch);
        uct_rdmacm_id_close(listener->id);
        listener->id = NULL;
    }
}

static ucs_status_t uct_rdmacm_listener_open(uct_cm_listener_t *base)
{
    uct_rdmacm_listener_t *listener = ucs_derived_of(base, uct_rdmacm_listener_t);
    ucs_status_t status = uct_rdmacm_id_open(base->super.cm, &base->address, &listener->id);

    if (status != UCS_OK) {
        return status;
    }

    if (rdma_listen(listener->id, base->backlog) != 0) {
        return uct_rdmacm_fail_address(&base->address, listener->id);
    }

    ucs_inet_set_port(&base->address, ntohs(rdma_get_src_port(listener->id)));
    ucs_async_watch_init(&listener->watch, base->super.cm->async, uct_rdmacm_listener_on_events);
    status = ucs_async_watch_start(&listener->watch, listener->id->channel->fd, EPOLLIN);
    if (status != UCS_OK) {
        uct_rdmacm_id_close(listener->id);
    }
    return status;
}

static void uct_rdmacm_listener_close(uct_cm_listener_t *base)
{
    uct_rdmacm_listener_t *listener = ucs_derived_of(base, uct_rdmacm_listener_t);

    ucs_async_watch_stop(&listener->watch);
    if (listener->id != NULL) {
        uct_rdmacm_id_close(listener->id);
    }
}

/* Refuses at once on a host without rdmacm, so that the caller can turn to another manager. */
static ucs_status_t uct_rdmacm_open(uct_cm_t *cm)
{
    struct rdma_event_channel *channel = uct_rdmacm_channel_open();

    if (channel == NULL) {
        ucs_diag("doing without rdmacm, which needs an adapter and the rdma_ucm module: %s",
                 ucs_sys_strerror(errno));
        return UCS_ERR_NO_DEVICE;
    }

    uct_rdmacm_channel_close(channel);
    return UCS_OK;
}

static const uct_cm_class_t uct_rdmacm_class = {
    .name             = "rdmacm",
    .config           = UCS_CONFIG_GET_TABLE(uct_rdmacm_config_table),
    .max_private_data = UCT_RDMACM_MAX_REQUEST - UCT_RDMACM_HEADER_SIZE,
    .max_accept_data  = UCT_RDMACM_MAX_ACCEPT - UCT_RDMACM_HEADER_SIZE,
    .listener_size    = sizeof(uct_rdmacm_listener_t),
    .ep_size          = sizeof(uct_rdmacm_ep_t),
    .cm_open          = uct_rdmacm_open,
    .listener_open    = uct_rdmacm_listener_open,
    .listener_close   = uct_rdmacm_listener_close,
    .ep_connect       = uct_rdmacm_ep_connect,
    .ep_send          = uct_rdmacm_ep_send,
    .ep_close         = uct_rdmacm_ep_close,
    .ep_suspend       = uct_rdmacm_ep_suspend,
    .ep_resume        = uct_rdmacm_ep_resume,
};

/* The component makes no links, so it has no devices and no settings for them. */
static ucs_status_t uct_rdmacm_query_devices(const uct_component_t   *component,
                                             uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    *devices_p = NULL;
    *count_p   = 0;
    return UCS_OK;
}

static ucs_config_global_list_entry_t uct_rdmacm_iface_config = {
    .name = "rdmacm", .prefix = "RDMACM_", .table = (ucs_config_field_t[]){{0}}, .size = 1};

uct_component_t uct_rdmacm_component = {.name          = "rdmacm",
                                        .wire_id       = 5,
                                        .dev_type      = UCT_DEVICE_TYPE_NET,
                                        .query_devices = uct_rdmacm_query_devices,
                                        .iface_config  = &uct_rdmacm_iface_config,
                                        .cm_class      = &uct_rdmacm_class};
