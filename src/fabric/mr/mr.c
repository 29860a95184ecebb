/* Memory regions. Local use needs no registration, so only those with remote rights reach the
 * engine, and only their keys have to differ. */
#include "mr.h"

#include <fabric/cq/completion.h>
#include <fabric/info/auth.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

typedef struct {
    struct fid_mr  fid;
    fab_domain_t  *domain;
    uint64_t       address; /* by which peers name its first byte */
    ucp_region_t  *region;  /* or NULL */
    fab_counter_t *reads, *writes;
} fab_mr_t;

void fab_mr_count(const ucp_access_t *access)
{
    const fab_mr_t *mr      = access->region->owner;
    fab_counter_t  *counter = (mr == NULL) ? NULL : (access->modifies ? mr->writes : mr->reads);

    if (counter != NULL) {
        fab_counter_count(counter, 0);
    }
}

static unsigned fab_mr_rights(uint64_t flags)
{
    return ((flags & FI_REMOTE_READ) ? UCP_REGION_READ : 0) |
           ((flags & FI_REMOTE_WRITE) ? UCP_REGION_WRITE : 0);
}

void fab_mr_count_all(fab_domain_t *domain, uint64_t flags)
{
    if (fab_mr_rights(flags) != 0) {
        ucp_region_count_accesses(&domain->context.regions, NULL, fab_mr_rights(flags));
    }
}

static int fab_mr_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    fab_mr_t      *mr      = (fab_mr_t *)fid;
    fab_counter_t *counter = (fab_counter_t *)other;

    if ((other->fclass == FI_CLASS_EP) || (other->fclass == FI_CLASS_SEP)) {
        return 0; /* every endpoint of the domain serves it anyway */
    }
    if ((other->fclass != FI_CLASS_CNTR) || (counter->domain != mr->domain)) {
        return -FI_EINVAL;
    }
    if (flags & ~(FI_REMOTE_READ | FI_REMOTE_WRITE)) {
        return -FI_EBADFLAGS;
    }

    fab_poller_enter(&mr->domain->poller);
    if (flags & FI_REMOTE_READ) {
        fab_counter_assign(&mr->reads, counter);
    }
    if (flags & FI_REMOTE_WRITE) {
        fab_counter_assign(&mr->writes, counter);
    }
    if (mr->region != NULL) {
        ucp_region_count_accesses(&mr->domain->context.regions, mr->region, fab_mr_rights(flags));
    }
    fab_poller_leave(&mr->domain->poller);
    return 0;
}

static int fab_mr_control(struct fid *fid, int command, void *arg)
{
    const fab_mr_t              *mr  = (fab_mr_t *)fid;
    const struct fi_mr_raw_attr *raw = arg;
    size_t                       room;

    if (command != FI_GET_RAW_MR) {
        return ((command == FI_ENABLE) || (command == FI_REFRESH)) ? 0 : -FI_ENOSYS;
    }

    room           = *raw->key_size;
    *raw->key_size = sizeof(mr->fid.key);
    if (room < sizeof(mr->fid.key)) {
        return -FI_ETOOSMALL;
    }
    memcpy(raw->raw_key, &mr->fid.key, sizeof(mr->fid.key));
    *raw->base_addr = mr->address;
    return 0;
}

static int fab_mr_close(struct fid *fid)
{
    fab_mr_t *mr = (fab_mr_t *)fid;

    /* This may wait for a stopped peer, which must not hold up the domain's other threads. */
    if (mr->region != NULL) {
        ucp_region_end_copies(mr->region);
    }

    fab_poller_enter(&mr->domain->poller);
    if (mr->region != NULL) {
        mr->region->owner = NULL;
        ucp_region_destroy(mr->region);
    }
    fab_counter_assign(&mr->reads, NULL);
    fab_counter_assign(&mr->writes, NULL);
    fab_poller_leave(&mr->domain->poller);

    if (mr->domain->reports_mrs) {
        fab_eq_forget(mr->domain->eq, fid);
    }
    fab_users_add(&mr->domain->users, -1);
    free(mr);
    return 0;
}

static int fab_mr_publish(fab_mr_t *mr, const struct fi_mr_attr *attr)
{
    ucp_dt_iov_t buffers[FAB_IOV_LIMIT];
    ucp_extent_t extent = {.address = mr->address, .rights = fab_mr_rights(attr->access)};
    ucs_status_t status;

    if (extent.rights == 0) {
        return 0;
    }

    for (size_t i = 0; i < attr->iov_count; ++i) {
        buffers[i] = (ucp_dt_iov_t){attr->mr_iov[i].iov_base, attr->mr_iov[i].iov_len};
        extent.length += buffers[i].length;
    }
    status = ucp_region_register_as(&mr->domain->context.regions, mr->fid.key, &extent, buffers,
                                    attr->iov_count, mr, &mr->region);
    return (status == UCS_ERR_ALREADY_EXISTS) ? -FI_ENOKEY : -fab_error(status);
}

static int fab_mr_register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                                struct fid_mr **mr_p)
{
    static struct fi_ops ops    = FAB_FID_OPS(fab_mr_close, fab_mr_bind, fab_mr_control);
    fab_domain_t        *domain = (fab_domain_t *)fid;
    int                  mode =
        (domain->mr_mode == FI_MR_BASIC) ? (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY) : domain->mr_mode;
    fab_mr_t *mr;
    int       result;

    if ((attr == NULL) || (attr->iov_count > FAB_IOV_LIMIT) || (attr->offset != 0) ||
        ((attr->iov_count > 0) && (attr->mr_iov == NULL)) ||
        (fab_auth_check_region(domain, attr) != 0)) {
        return -FI_EINVAL;
    }

    mr = malloc(sizeof(*mr));
    if (mr == NULL) {
        return -FI_ENOMEM;
    }

    *mr = (fab_mr_t){.fid    = {{FI_CLASS_MR, attr->context, &ops}, mr, attr->requested_key},
                     .domain = domain};
    if ((mode & FI_MR_VIRT_ADDR) && (attr->iov_count > 0)) {
        mr->address = (uintptr_t)attr->mr_iov->iov_base;
    }
    if (mode & FI_MR_PROV_KEY) {
        ucs_random_bytes(&mr->fid.key, sizeof(mr->fid.key));
    }

    result = fab_mr_publish(mr, attr);
    if (result != 0) {
        free(mr);
        return result;
    }

    fab_users_add(&domain->users, 1);
    *mr_p = &mr->fid;
    if (domain->reports_mrs) {
        fab_eq_post(domain->eq, FI_MR_COMPLETE,
                    &(struct fi_eq_entry){&mr->fid.fid, attr->context, 0});
    }
    return 0;
}

static int fab_mr_register_iov(struct fid *fid, const struct iovec *iov, size_t count,
                               uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                               struct fid_mr **mr_p, void *context)
{
    const struct fi_mr_attr attr = {.mr_iov        = iov,
                                    .iov_count     = count,
                                    .access        = access,
                                    .offset        = offset,
                                    .requested_key = key,
                                    .context       = context};

    return fab_mr_register_attr(fid, &attr, flags, mr_p);
}

static int fab_mr_register(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr_p,
                           void *context)
{
    return fab_mr_register_iov(fid, &(struct iovec){ucs_const_cast(void *, buffer), length}, 1,
                               access, offset, key, flags, mr_p, context);
}

struct fi_ops_mr fab_mr_ops = {sizeof(fab_mr_ops), fab_mr_register, fab_mr_register_iov,
                               fab_mr_register_attr};
