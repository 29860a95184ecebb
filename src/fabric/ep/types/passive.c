/* A passive endpoint turns its listener's requests into FI_CONNREQ events. */
#include "passive.h"

#include <fabric/base/address.h>
#include <fabric/base/provider.h>
#include <fabric/base/tcp_compat.h>
#include <fabric/info/auth.h>
#include <fabric/info/info.h>

#include <stdlib.h>

struct fab_passive {
    struct fid_pep  fid;
    fab_fabric_t   *fabric;
    struct fi_info *info;
    fab_eq_t       *eq;
    fab_poller_t    poller;
    ucp_context_t   context;
    fab_worker_t   *worker;
    ucp_name_t      name;     /* where it is to listen, and then where it does */
    ucp_listener_t *listener; /* once it is bound; requests wait there until it listens */
    int             is_listening;
    ucs_list_link_t requests;
};

int fab_priv_data_of(const void *data, size_t length, ucp_priv_data_t *priv_data)
{
    if ((length > FAB_CM_DATA_SIZE) || ((data == NULL) && (length > 0))) {
        fab_warn(FI_LOG_EP_CTRL, "connection data of %zu bytes is missing, or over the limit of %d",
                 length, FAB_CM_DATA_SIZE);
        return -FI_EINVAL;
    }
    *priv_data = (ucp_priv_data_t){data, length};
    return 0;
}

/* Requests. */

static void fab_conn_request_free(fab_conn_request_t *request)
{
    if (request->claim != NULL) {
        *request->claim = NULL;
    }
    ucs_list_del(&request->list);
    free(request);
}

static void fab_conn_request_make_stale(fab_conn_request_t *request)
{
    fab_fabric_t *fabric = request->passive->fabric;

    request->passive    = NULL;
    request->next_stale = __atomic_exchange_n(&fabric->stale_requests, request, __ATOMIC_RELAXED);
}

void fab_conn_request_free_stale(fab_fabric_t *fabric)
{
    for (fab_conn_request_t *request = fabric->stale_requests, *next; request != NULL;
         request                     = next) {
        next = request->next_stale;
        free(request);
    }
}

ucs_status_t fab_conn_request_accept(fab_conn_request_t *request, ucp_worker_t *worker,
                                     ucp_priv_data_t priv_data, ucp_ep_t **route_p)
{
    fab_poller_t *poller = &request->passive->poller;
    ucs_status_t  status;

    fab_poller_enter(poller);
    status = ucp_listener_accept(worker, request->request, priv_data, route_p);
    fab_conn_request_free(request);
    fab_poller_leave(poller);
    return status;
}

void fab_conn_request_refuse(fab_conn_request_t *request, ucp_priv_data_t priv_data)
{
    fab_poller_t *poller;

    if (request->passive == NULL) {
        return;
    }

    poller = &request->passive->poller;
    fab_poller_enter(poller);
    ucp_listener_refuse(request->request, priv_data);
    fab_conn_request_free(request);
    fab_poller_leave(poller);
}

static int fab_conn_request_close(struct fid *fid)
{
    fab_conn_request_refuse((fab_conn_request_t *)fid, (ucp_priv_data_t){0});
    return 0;
}

static struct fi_info *fab_passive_describe(const fab_passive_t      *passive,
                                            const ucp_conn_request_t *request)
{
    struct fi_info *info = fi_dupinfo(passive->info);
    ucp_name_t      client;

    if ((info != NULL) &&
        (!ucp_name_init_plain(&client, (const struct sockaddr *)&request->address) ||
         !fab_address_assign(info->addr_format, &passive->name, &info->src_addr,
                             &info->src_addrlen) ||
         !fab_address_assign(info->addr_format, &client, &info->dest_addr, &info->dest_addrlen))) {
        fi_freeinfo(info);
        return NULL;
    }
    return info;
}

static void fab_passive_on_request(ucp_conn_request_t *request, void *arg)
{
    static struct fi_ops ops =
        FAB_FID_OPS(fab_conn_request_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);
    fab_passive_t      *passive = arg;
    fab_conn_request_t *handle  = malloc(sizeof(*handle));
    struct fi_info     *info    = (handle != NULL) ? fab_passive_describe(passive, request) : NULL;

    if (info == NULL) {
        ucp_listener_refuse(request, (ucp_priv_data_t){0});
        free(handle);
        return;
    }

    *handle = (fab_conn_request_t){
        .fid = {FI_CLASS_CONNREQ, NULL, &ops}, .passive = passive, .request = request};
    ucs_list_add_tail(&passive->requests, &handle->list);
    info->handle = &handle->fid;
    fab_eq_post_cm(passive->eq, FI_CONNREQ, &passive->fid.fid, info,
                   request->client.priv_data.bytes, request->client.priv_data.length);
}

static int fab_passive_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t length)
{
    ucp_priv_data_t priv_data;

    if ((handle == NULL) || (handle->fclass != FI_CLASS_CONNREQ) ||
        (fab_priv_data_of(data, length, &priv_data) != 0)) {
        return -FI_EINVAL;
    }
    fab_conn_request_refuse((fab_conn_request_t *)handle, priv_data);
    return 0;
}

/* Listening. */

static int fab_passive_bind_address(fab_passive_t *passive)
{
    const ucp_listener_conn_handler_t handler = {fab_passive_on_request, passive};
    struct sockaddr_storage           bound;
    fab_sockaddr_t                    address;
    ucs_status_t                      status;

    if (passive->listener != NULL) {
        return 0;
    }
    if (!fab_sockaddr_of(&passive->name, AF_UNSPEC, &address)) {
        return -FI_EINVAL;
    }

    status = ucp_listener_open(&passive->worker->ucp,
                               &(ucs_sock_addr_t){&address.any, fab_sockaddr_size(&address)},
                               &handler, &passive->listener);
    if (status != UCS_OK) {
        return (status == UCS_ERR_IO_ERROR) ? -FI_EADDRNOTAVAIL : -fab_error(status);
    }

    ucp_listening_address(&passive->listener->listening, &bound);
    ucp_host_name_socket(&passive->context.resources, (const struct sockaddr *)&bound,
                         &passive->name);
    return 0;
}

int fab_passive_name(fab_passive_t *passive, ucp_name_t *name)
{
    int result;

    fab_poller_enter(&passive->poller);
    result = fab_passive_bind_address(passive);
    *name  = passive->name;
    fab_poller_leave(&passive->poller);
    return result;
}

static int fab_passive_getname(fid_t fid, void *address, size_t *length_p)
{
    fab_passive_t *passive = (fab_passive_t *)fid;
    ucp_name_t     name;

    return ((length_p == NULL) ? -FI_EINVAL : fab_passive_name(passive, &name))
               ?: fab_address_write(passive->info->addr_format, &name, address, length_p);
}

static int fab_passive_setname(fid_t fid, void *address, size_t length)
{
    fab_passive_t *passive = (fab_passive_t *)fid;
    ucp_name_t     name;
    int            result = fab_address_read(passive->info->addr_format, address, length, &name);

    fab_poller_enter(&passive->poller);
    if ((result == 0) && passive->is_listening) {
        result = -FI_EOPBADSTATE;
    } else if (result == 0) {
        ucp_listener_close_all(&passive->worker->ucp);
        passive->listener = NULL;
        passive->name     = name;
        result            = fab_passive_bind_address(passive);
    }
    fab_poller_leave(&passive->poller);
    return result;
}

static int fab_passive_listen(struct fid_pep *fid)
{
    fab_passive_t *passive = (fab_passive_t *)fid;
    int            result  = (passive->eq != NULL) ? 0 : -FI_ENOEQ;

    fab_poller_enter(&passive->poller);
    if ((result == 0) && !passive->is_listening &&
        ((result = fab_passive_bind_address(passive)) == 0)) {
        fab_poller_add(&passive->poller, &passive->worker->pollable);
        passive->is_listening = 1;
    }
    fab_poller_leave(&passive->poller);
    return result;
}

/* The object. */

static int fab_passive_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    fab_passive_t *passive = (fab_passive_t *)fid;

    return fab_eq_bind(&passive->eq, other, &passive->poller);
}

/* Connections are taken off the kernel's queue at once, so any backlog is met. */
static int fab_passive_control(struct fid *fid, int command, void *arg)
{
    return (command == FI_BACKLOG) ? 0 : -FI_ENOSYS;
}

static void fab_passive_free(fab_passive_t *passive)
{
    if (passive->worker != NULL) {
        fab_worker_close(passive->worker);
    }
    fab_poller_cleanup(&passive->poller);
    ucp_context_cleanup(&passive->context);
    fi_freeinfo(passive->info);
    free(passive);
}

static int fab_passive_close(struct fid *fid)
{
    fab_passive_t      *passive = (fab_passive_t *)fid;
    fab_conn_request_t *request, *next;

    fab_eq_unbind(passive->eq, fid, &passive->poller);
    ucs_list_for_each_safe (request, next, &passive->requests, list) {
        (request->claim != NULL) ? fab_conn_request_free(request)
                                 : fab_conn_request_make_stale(request);
    }
    fab_users_add(&passive->fabric->users, -1);
    fab_passive_free(passive);
    return 0;
}

static int fab_passive_start(fab_passive_t *passive)
{
    ucp_worker_options_t options = {
        .can_sleep = 1, .only_listens = 1, .shared_wakeup = &passive->poller.wakeup};

    return fab_auth_key_of(passive->fabric, NULL, passive->info, &options.auth_key)
               ?: fab_worker_open(&passive->context, &options, &passive->worker);
}

static int fab_passive_init(fab_passive_t *passive, struct fid_fabric *fabric,
                            const struct fi_info *info)
{
    int result = fab_poller_init(&passive->poller, 1);

    ucs_list_head_init(&passive->requests);
    passive->fabric = (fab_fabric_t *)fabric;
    passive->info   = fi_dupinfo(info);
    return result
               ?: (passive->info == NULL)
                  ? -FI_ENOMEM
                  : (fab_source_of(info, &passive->name) ?: fab_passive_start(passive));
}

int fab_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep_p,
                     void *context)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_passive_close, fab_passive_bind, fab_passive_control);
    static struct fi_ops_ep ops    = {sizeof(ops),     FAB_UNSUPPORTED, fab_option_get,
                                      fab_option_set,  FAB_UNSUPPORTED, FAB_UNSUPPORTED,
                                      FAB_UNSUPPORTED, FAB_UNSUPPORTED};
    static struct fi_ops_cm cm_ops = {.size     = sizeof(cm_ops),
                                      .setname  = fab_passive_setname,
                                      .getname  = fab_passive_getname,
                                      .getpeer  = FAB_UNSUPPORTED,
                                      .connect  = FAB_UNSUPPORTED,
                                      .listen   = fab_passive_listen,
                                      .accept   = FAB_UNSUPPORTED,
                                      .reject   = fab_passive_reject,
                                      .shutdown = FAB_UNSUPPORTED,
                                      .join     = FAB_UNSUPPORTED};
    fab_passive_t          *passive;
    int                     result = fab_info_check(fabric->api_version, info);

    if (result != 0) {
        return result;
    }

    passive = calloc(1, sizeof(*passive));
    result  = (passive != NULL) ? fab_context_init(&passive->context, info) : -FI_ENOMEM;
    if (result != 0) {
        free(passive);
        return result;
    }

    result = fab_passive_init(passive, fabric, info);
    if (result != 0) {
        fab_passive_free(passive);
        return result;
    }

    passive->fid = (struct fid_pep){{FI_CLASS_PEP, context, &fid_ops}, &ops, &cm_ops};
    fab_users_add(&passive->fabric->users, 1);
    *pep_p = &passive->fid;
    return 0;
}
