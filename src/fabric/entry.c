/* The entry point that libfabric looks for, and the fabric, which only opens other objects. The
 * library holds a private copy of the engine, so whatever is global here is shared with no UCX, and
 * no other Weft, in the process. */
#include "domain.h"

#include <fabric/base/provider.h>
#include <fabric/ep/types/passive.h>
#include <fabric/info/info.h>
#include <ucs/sys/usage.h>

#include <pthread.h>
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

static int fab_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric_p, void *context)
{
    static pthread_once_t once    = PTHREAD_ONCE_INIT;
    static struct fi_ops  fid_ops = FAB_FID_OPS(fab_fabric_close, FAB_UNSUPPORTED, FAB_UNSUPPORTED);
    static struct fi_ops_fabric ops    = {.size       = sizeof(ops),
                                          .domain     = fab_domain_open,
                                          .passive_ep = fab_passive_open,
                                          .eq_open    = fab_eq_open,
                                          .wait_open  = fab_wait_set_open,
                                          .trywait    = fab_trywait,
                                          .domain2    = FAB_UNSUPPORTED};
    fab_fabric_t               *fabric = malloc(sizeof(*fabric));

    pthread_once(&once, fab_log_start);
    if (fabric == NULL) {
        return -FI_ENOMEM;
    }

    *fabric =
        (fab_fabric_t){.fid = {{FI_CLASS_FABRIC, context, &fid_ops}, &ops, attr->api_version}};
    *fabric_p = &fabric->fid;
    return 0;
}

FI_EXT_INI;

FI_EXT_INI
{
    char         *rest;
    unsigned long major = strtoul(PACKAGE_VERSION, &rest, 10);

    fab_provider.getinfo = fab_getinfo;
    fab_provider.fabric  = fab_fabric_open;
    fab_provider.version = FI_VERSION(major, strtoul(rest + 1, NULL, 10));

    /* libfabric passes over a provider that is older than the caller's request, and MPICH asks for
     * the library's own version. Later versions only append to the structures that are used. */
    fab_provider.fi_version = fi_version();

    /* Being loaded says nothing of being used, so the private copy has nothing to report. */
    ucs_usage_note_peer();
    return &fab_provider;
}
