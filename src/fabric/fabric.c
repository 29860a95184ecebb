/* The fabric, which only opens other objects. */
#include <fabric/ep/types/passive.h>

#include <stdlib.h>

static int fab_fabric_close(struct fid *fid)
{
    if (fab_users_exist(&((fab_fabric_t *)fid)->users)) {
        return -FI_EBUSY;
    }
    fab_conn_request_free_stale((fab_fabric_t *)fid);
    free(fid);
    return 0;
}

int fab_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric_p, void *context)
{
    static struct fi_ops fid_ops = FAB_FID_OPS(fab_fabric_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);
    static struct fi_ops_fabric ops    = {.size       = sizeof(ops),
                                          .domain     = fab_domain_open,
                                          .passive_ep = fab_passive_open,
                                          .eq_open    = fab_eq_open,
                                          .wait_open  = fab_wait_set_open,
                                          .trywait    = fab_trywait,
                                          .domain2    = FAB_UNSUPPORTED};
    fab_fabric_t               *fabric = malloc(sizeof(*fabric));

    if (fabric == NULL) {
        return -FI_ENOMEM;
    }

    *fabric =
        (fab_fabric_t){.fid = {{FI_CLASS_FABRIC, context, &fid_ops}, &ops, attr->api_version}};
    *fabric_p = &fabric->fid;
    return 0;
}
