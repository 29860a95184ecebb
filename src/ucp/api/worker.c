/* UCP's calls for workers: their life, their address, progress and sleep. */
#include "request.h"

#include <ucp/proto/am.h>
#include <ucp/wireup/address.h>
#include <ucp/worker/first_send.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

enum { UCP_DEBUG_STRING_MAX = 128, UCP_WAIT_MEM_SPINS = 16 };

static ucs_status_t ucp_api_worker_options(const ucp_api_context_t   *context,
                                           const ucp_worker_params_t *params,
                                           ucs_thread_mode_t mode, ucp_worker_options_t *options)
{
    size_t alignment = UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, am_alignment, 1);

    if ((unsigned)mode > UCS_THREAD_MODE_MULTI) {
        ucs_error("ucp_worker_create: thread mode %d is none of single, serialized and multi",
                  (int)mode);
        return UCS_ERR_INVALID_PARAM;
    }
    if (((alignment != 0) && !ucs_is_pow2(alignment)) || (alignment > UCS_GBYTE)) {
        ucs_error("ucp_worker_create: am_alignment is %zu, not a power of two up to 2^30",
                  alignment);
        return UCS_ERR_INVALID_PARAM;
    }

    *options = (ucp_worker_options_t){.is_thread_safe = (mode == UCS_THREAD_MODE_MULTI),
                                      .can_sleep      = !!(context->features & UCP_FEATURE_WAKEUP),
                                      .aborts_on_unhandled = 1,
                                      .local_processes     = context->local_processes,
                                      .am_alignment        = alignment,
                                      .poll_in_callback    = ucp_callback_poll};
    return UCS_OK;
}

static ucs_status_t ucp_api_worker_join_user_set(ucp_api_worker_t          *worker,
                                                 const ucp_worker_params_t *params)
{
    unsigned           events = UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_EVENTS, events, 0);
    struct epoll_event event  = {
         .events   = EPOLLIN | ((events & UCP_WAKEUP_EDGE) ? EPOLLET : 0),
         .data.ptr = UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_USER_DATA, user_data, NULL)};

    if (!worker->super.options.can_sleep ||
        !(params->field_mask & UCP_WORKER_PARAM_FIELD_EVENT_FD)) {
        return UCS_OK;
    }

    if (epoll_ctl(params->event_fd, EPOLL_CTL_ADD, worker->super.uct->wakeup.fd, &event) != 0) {
        ucs_error("ucp_worker_create: event_fd %d must be an epoll descriptor: %s",
                  params->event_fd, ucs_sys_strerror(errno));
        return UCS_ERR_INVALID_PARAM;
    }
    worker->has_user_set = 1;
    return UCS_OK;
}

static void ucp_api_worker_set_name(ucp_api_worker_t *worker, const char *name)
{
    static unsigned count;

    if (name != NULL) {
        ucs_strncpy_safe(worker->name, name, sizeof(worker->name));
    } else {
        ucs_snprintf_safe(worker->name, sizeof(worker->name), "%.20s/%u",
                          uct_peer_name(&worker->super.self).text,
                          __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED));
    }
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    ucs_thread_mode_t mode =
        UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode, UCS_THREAD_MODE_SINGLE);
    const char          *name = UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_NAME, name, NULL);
    ucp_worker_options_t options;
    ucp_api_worker_t    *worker;
    ucs_status_t         status;

    status = ucp_api_worker_options(ucp_api_context(context), params, mode, &options);
    if (status != UCS_OK) {
        return status;
    }

    worker = calloc(1, sizeof(*worker));
    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = ucp_worker_init(&worker->super, context, &options);
    if (status != UCS_OK) {
        goto err_free;
    }

    worker->thread_mode = mode;
    worker->client_id   = UCP_FIELD(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, client_id, 0);
    ucp_api_worker_set_name(worker, name);
    ucp_callback_init(worker);

    status = ucp_api_worker_join_user_set(worker, params);
    if (status == UCS_OK) {
        status = ucp_request_pool_init(worker);
    }
    if (status != UCS_OK) {
        goto err_cleanup;
    }

    *worker_p = &worker->super;
    return UCS_OK;

err_cleanup:
    ucp_worker_cleanup(&worker->super);
err_free:
    free(worker);
    return status;
}

void ucp_worker_destroy(ucp_worker_h handle)
{
    ucp_api_worker_t *worker = ucp_api_worker(handle);

    if (ucp_worker_is_inherited(handle)) {
        return;
    }

    ucp_first_send_stop(handle);
    worker->is_destroyed = 1;
    uct_worker_cancel(handle->uct, &worker->deferred_task);
    ucp_alarm_stop(&worker->alarm);
    ucp_worker_cleanup(handle);
    ucp_request_pool_cleanup(worker);
    free(worker);
}

static ucs_status_t ucp_api_worker_address(ucp_worker_h worker, ucp_worker_attr_t *attr)
{
    uint32_t flags = UCP_FIELD(attr, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS, address_flags, 0);
    uint8_t  bytes[UCP_ADDRESS_MAX];

    ucp_worker_enter(worker);
    attr->address_length = ucp_address_pack(worker, !!(flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY),
                                            bytes, UCP_ADDRESS_MAX);
    ucp_worker_leave(worker);

    attr->address = malloc(attr->address_length);
    if (attr->address == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    memcpy(attr->address, bytes, attr->address_length);
    return UCS_OK;
}

ucs_status_t ucp_worker_query(ucp_worker_h handle, ucp_worker_attr_t *attr)
{
    const ucp_api_worker_t *worker = ucp_api_worker(handle);

    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = worker->thread_mode;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER) {
        attr->max_am_header = UCP_AM_MAX_HEADER;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_NAME) {
        ucs_strncpy_safe(attr->name, worker->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING) {
        attr->max_debug_string = UCP_DEBUG_STRING_MAX;
    }
    return (attr->field_mask & UCP_WORKER_ATTR_FIELD_ADDRESS) ? ucp_api_worker_address(handle, attr)
                                                              : UCS_OK;
}

void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address)
{
    free(address);
}

ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr)
{
    uct_peer_t   peer;
    ucs_status_t status = ucp_address_check((const uint8_t *)address, &peer);

    if ((status == UCS_OK) && (attr->field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID)) {
        attr->worker_uid = ucs_load_le64(peer.id.bytes);
    }
    return status;
}

void ucp_worker_print_info(ucp_worker_h handle, FILE *stream)
{
    const ucp_api_worker_t *worker = ucp_api_worker(handle);
    uint8_t                 address[UCP_ADDRESS_MAX];

    ucp_worker_enter(handle);
    fprintf(stream, "#\n# UCP worker '%s'\n#\n#      address: %zu bytes\n#  thread mode: %s\n",
            worker->name, ucp_address_pack(handle, 0, address, UCP_ADDRESS_MAX),
            ucs_thread_mode_names[worker->thread_mode]);
    for (unsigned i = 0; i < handle->num_ifaces; ++i) {
        const uct_link_iface_t *iface = handle->ifaces[i].iface;

        fprintf(stream, "#    interface: %s/%s, %" PRIu64 " bytes sent, %" PRIu64 " received\n",
                iface->component->name, iface->dev_name,
                ucs_stats_total(iface->stats, UCT_IFACE_STAT_TX_BYTES),
                ucs_stats_total(iface->stats, UCT_IFACE_STAT_RX_BYTES));
    }
    fprintf(stream, "#\n");
    ucp_worker_leave(handle);
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    return ucp_worker_poll(worker);
}

static ucs_status_t ucp_api_check_wakeup(const ucp_worker_t *worker, const char *call)
{
    if (!worker->options.can_sleep) {
        ucs_error("%s: the context was made without UCP_FEATURE_WAKEUP; add that feature", call);
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd)
{
    ucs_status_t status = ucp_api_check_wakeup(worker, __func__);

    if (status != UCS_OK) {
        return status;
    }
    if (ucp_api_worker(worker)->has_user_set) {
        return UCS_ERR_UNSUPPORTED;
    }

    *fd = worker->uct->wakeup.fd;
    return UCS_OK;
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    ucs_status_t status = ucp_api_check_wakeup(worker, __func__);

    if (status == UCS_OK) {
        ucp_worker_enter(worker);
        status = ucp_worker_prepare_sleep(worker);
        ucp_alarm_set(&ucp_api_worker(worker)->alarm);
        ucp_worker_leave(worker);
    }
    return status;
}

ucs_status_t ucp_worker_wait(ucp_worker_h worker)
{
    struct pollfd event  = {.fd = worker->uct->wakeup.fd, .events = POLLIN};
    ucs_status_t  status = ucp_worker_arm(worker);

    if (status != UCS_OK) {
        return (status == UCS_ERR_BUSY) ? UCS_OK : status;
    }

    while (poll(&event, 1, -1) < 0) {
        if (errno != EINTR) {
            return ucs_sys_error(errno);
        }
    }
    return UCS_OK;
}

ucs_status_t ucp_worker_signal(ucp_worker_h worker)
{
    ucs_status_t status = ucp_api_check_wakeup(worker, __func__);

    /* No lock, so that it is safe from a signal handler. */
    if (status == UCS_OK) {
        uct_wakeup_interrupt(&worker->uct->wakeup);
    }
    return status;
}

/* A peer's plain store raises no event, and one that is served in software needs a progress call,
 * so this waits for only a moment. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address)
{
    const uint8_t *byte  = address;
    uint8_t        first = ucs_load_relaxed(byte);

    for (int spins = 0; (spins < UCP_WAIT_MEM_SPINS) && (ucs_load_relaxed(byte) == first);
         ++spins) {
        ucs_cpu_relax();
    }
}
