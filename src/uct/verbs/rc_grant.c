/* Registers a region with an adapter, so that peers can read and write it. Thread-safe. */
#include "rc.h"

#include <stdlib.h>

typedef struct {
    uct_grant_t         super;
    uct_verbs_device_t *device;
    struct ibv_mr      *mr;
} uct_rc_grant_t;

static void uct_rc_grant_close(uct_grant_t *base)
{
    uct_rc_grant_t *grant = ucs_derived_of(base, uct_rc_grant_t);

    if (grant->mr != NULL) {
        ibv_dereg_mr(grant->mr);
    }
    if (grant->device != NULL) {
        uct_verbs_device_put(grant->device);
    }
    free(grant);
}

static int uct_rc_is_granted(const uct_grant_t *grants, const uct_verbs_device_t *device)
{
    while ((grants != NULL) &&
           ((grants->ops != &uct_rc_grant_ops) || (grants->domain != device->domain))) {
        grants = grants->next;
    }
    return grants != NULL;
}

static void uct_rc_grant_add(const void *config, const char *dev_name, void *address, size_t length,
                             int can_read, int can_write, uct_grant_t **grants_p)
{
    uct_rc_grant_t *grant  = calloc(1, sizeof(*grant));
    unsigned        access = (can_read ? IBV_ACCESS_REMOTE_READ : 0) |
                      (can_write ? (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE) : 0);

    if (grant == NULL) {
        return;
    }

    if (((const uct_rc_config_t *)config)->zcopy_thresh != UCS_MEMUNITS_INF) {
        grant->device = uct_verbs_device_get(dev_name);
    }
    if ((grant->device == NULL) || uct_rc_is_granted(*grants_p, grant->device) ||
        ((grant->mr = uct_verbs_register(grant->device, address, length, access)) == NULL)) {
        uct_rc_grant_close(&grant->super);
        return;
    }

    grant->super = (uct_grant_t){.next   = *grants_p,
                                 .ops    = &uct_rc_grant_ops,
                                 .key    = grant->mr->rkey,
                                 .domain = grant->device->domain};
    *grants_p    = &grant->super;
}

const uct_grant_ops_t uct_rc_grant_ops = {.add = uct_rc_grant_add, .close = uct_rc_grant_close};
