/* A domain: one context of the engine, with its regions, and one poller for all of its endpoints.
 */
#include "domain.h"

#include <fabric/base/tcp_compat.h>
#include <fabric/datagram/datagram.h>
#include <fabric/ep/types/types.h>
#include <fabric/info/auth.h>
#include <fabric/info/info.h>
#include <fabric/mr/mr.h>
#include <ucp/session/store.h>

#include <stdlib.h>

static int fab_domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    fab_domain_t *domain = (fab_domain_t *)fid;
    int           result = fab_eq_bind(&domain->eq, other, NULL);

    if (result == 0) {
        domain->reports_mrs = !!(flags & FI_REG_MR);
    }
    return result;
}

static int fab_domain_control(struct fid *fid, int command, void *arg)
{
    const struct fi_mr_map_raw *raw = arg;

    switch (command) {
    case FI_QUEUE_WORK:
    case FI_CANCEL_WORK:
    case FI_FLUSH_WORK:
        return fab_work_control((fab_domain_t *)fid, command, arg);
    case FI_MAP_RAW_MR:
        if (raw->key_size != sizeof(*raw->key)) {
            return -FI_EINVAL;
        }
        memcpy(raw->key, raw->raw_key, sizeof(*raw->key));
        return 0;
    case FI_UNMAP_KEY:
        return 0;
    default:
        return -FI_ENOSYS;
    }
}

static int fab_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **ep_p,
                       void *context)
{
    fab_domain_t *domain = (fab_domain_t *)fid;
    int           result = fab_info_check(domain->fabric->fid.api_version, info);

    if (result != 0) {
        return result;
    }
    if ((info->ep_attr != NULL) && (info->ep_attr->type == FI_EP_MSG)) {
        return fab_connected_open(domain, info, ep_p, context);
    }
    return fab_info_is_raw(info)
               ? (fab_auth_check_raw(domain) ?: fab_datagram_open(domain, info, ep_p, context))
               : fab_connectionless_open(domain, info, ep_p, context);
}

static void fab_domain_free(fab_domain_t *domain)
{
    fab_poller_cleanup(&domain->poller);
    ucp_pool_cleanup(&domain->requests);
    ucp_context_cleanup(&domain->context);
    fi_freeinfo(domain->info);
    free(domain);
}

static int fab_domain_close(struct fid *fid)
{
    fab_domain_t *domain = (fab_domain_t *)fid;

    if (fab_users_exist(&domain->users)) {
        return -FI_EBUSY;
    }

    while (domain->connections != NULL) {
        fab_worker_t *worker = domain->connections;

        fab_poller_enter(&domain->poller);
        domain->connections = worker->next;
        ucs_list_del(&worker->pollable.list);
        fab_worker_close(worker);
        fab_poller_leave(&domain->poller);
    }
    fab_eq_unbind(domain->eq, fid, NULL);
    fab_users_add(&domain->fabric->users, -1);
    fab_domain_free(domain);
    return 0;
}

static int fab_domain_init(fab_domain_t *domain, const struct fi_info *info)
{
    const struct fi_domain_attr *attr = info->domain_attr;
    int is_auto                       = (attr != NULL) && (attr->data_progress == FI_PROGRESS_AUTO);
    int result = fab_poller_init(&domain->poller, is_auto || (attr == NULL) ||
                                                      (attr->threading != FI_THREAD_DOMAIN));

    if (result != 0) {
        return result;
    }

    ucs_list_head_init(&domain->work);
    domain->retry_blocked.run = fab_trigger_retry_blocked;
    domain->has_sleepers      = is_auto;
    domain->mr_mode           = (attr != NULL) ? attr->mr_mode : 0;
    domain->info              = fi_dupinfo(info);
    if ((domain->info == NULL) ||
        (ucp_pool_init(&domain->requests, "requests", sizeof(fab_request_t)) != UCS_OK)) {
        return -FI_ENOMEM;
    }
    return is_auto ? fab_poller_automate(&domain->poller) : 0;
}

int fab_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain_p,
                    void *context)
{
    static struct fi_ops fid_ops =
        FAB_FID_OPS(fab_domain_close, fab_domain_bind, fab_domain_control);
    static struct fi_ops_domain ops = {.size             = sizeof(ops),
                                       .av_open          = fab_av_open,
                                       .cq_open          = fab_cq_open,
                                       .endpoint         = fab_ep_open,
                                       .scalable_ep      = fab_scalable_open,
                                       .cntr_open        = fab_counter_open,
                                       .poll_open        = fab_poll_set_open,
                                       .stx_ctx          = fab_shared_tx_open,
                                       .srx_ctx          = fab_shared_rx_open,
                                       .query_atomic     = fab_atomic_query,
                                       .query_collective = FAB_UNSUPPORTED,
                                       .endpoint2        = FAB_UNSUPPORTED};
    fab_domain_t               *domain;
    int                         result = fab_info_check(fabric->api_version, info)
                                             ?: fab_auth_check_domain((fab_fabric_t *)fabric, info);

    if (result != 0) {
        return result;
    }

    domain = calloc(1, sizeof(*domain));
    result = (domain != NULL) ? fab_context_init(&domain->context, info) : -FI_ENOMEM;
    if (result != 0) {
        free(domain);
        return result;
    }

    result = fab_domain_init(domain, info);
    if (result != 0) {
        fab_domain_free(domain);
        return result;
    }

    domain->fid    = (struct fid_domain){{FI_CLASS_DOMAIN, context, &fid_ops}, &ops, &fab_mr_ops};
    domain->fabric = (fab_fabric_t *)fabric;
    fab_users_add(&domain->fabric->users, 1);
    *domain_p = &domain->fid;
    return 0;
}
