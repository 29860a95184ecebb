/* An adapter as a protection domain of registration.h. Thread-safe. */
#include "rc.h"

#include <ucs/debug/log.h>

#include <errno.h>

static uct_reg_domain_t *uct_verbs_open_domain(const void *config, const char *dev_name)
{
    int is_allowed = ((const uct_rc_config_t *)config)->zcopy_thresh != UCS_MEMUNITS_INF;
    uct_verbs_device_t *device = is_allowed ? uct_verbs_device_get(dev_name) : NULL;

    return (device != NULL) ? &device->super : NULL;
}

static void uct_verbs_close_domain(uct_reg_domain_t *domain)
{
    uct_verbs_device_put(ucs_derived_of(domain, uct_verbs_device_t));
}

/* Verbs allow remote writes only together with local ones. */
static unsigned uct_verbs_access(unsigned access)
{
    return ((access & (UCT_REG_LOCAL_WRITE | UCT_REG_REMOTE_WRITE)) ? IBV_ACCESS_LOCAL_WRITE : 0) |
           ((access & UCT_REG_REMOTE_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
           ((access & UCT_REG_REMOTE_WRITE) ? IBV_ACCESS_REMOTE_WRITE : 0);
}

static ucs_status_t uct_verbs_reg(uct_registration_t *registration)
{
    uct_verbs_device_t *device = ucs_derived_of(registration->domain, uct_verbs_device_t);
    unsigned            access = uct_verbs_access(registration->access);
    struct ibv_mr *mr = ibv_reg_mr(device->pd, registration->address, registration->length, access);
    int            error = errno;
    ucs_log_level_t level;

    if (mr == NULL) {
        /* Pages that cannot be pinned, as of some files, are nothing that the user could mend. */
        level = (error == EFAULT) ? UCS_LOG_LEVEL_DIAG
                                  : uct_verbs_log_level(UCT_VERBS_TROUBLE_REGISTRATION);
        ucs_log(level, "%s cannot register %zu bytes, which will be copied instead: %s",
                uct_verbs_device_name(device), registration->length, uct_verbs_strerror(error));
        return UCS_ERR_IO_ERROR;
    }

    registration->handle     = mr;
    registration->local_key  = mr->lkey;
    registration->remote_key = mr->rkey;
    return UCS_OK;
}

static void uct_verbs_dereg(uct_registration_t *registration)
{
    ibv_dereg_mr(registration->handle);
}

const uct_reg_ops_t uct_verbs_reg_ops = {.open_domain  = uct_verbs_open_domain,
                                         .close_domain = uct_verbs_close_domain,
                                         .reg          = uct_verbs_reg,
                                         .dereg        = uct_verbs_dereg};
