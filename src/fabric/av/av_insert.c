/* Inserts addresses, one by one or as ranges of nodes and ports. That only records a name, as the
 * engine connects on first use. So it is done by the time the call returns, even where its result
 * goes to an event queue. */
#include "av.h"

#include <fabric/base/address.h>
#include <fabric/base/provider.h>
#include <ucs/sys/sock.h>

#include <ctype.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAB_AV_INSERT_FLAGS (FI_MORE | FI_SYNC_ERR)

/* One call that inserts, and where its results go. */
typedef struct {
    fab_av_t  *av;
    fi_addr_t *indexes; /* or NULL */
    uint64_t   flags;
    void      *context;
    size_t     num_tried, num_inserted;
} fab_insertion_t;

static int fab_insertion_check(const fab_insertion_t *batch, size_t count)
{
    int is_async = !!(batch->av->flags & FI_EVENT);

    if ((batch->flags & ~FAB_AV_INSERT_FLAGS) || (is_async && (batch->flags & FI_SYNC_ERR))) {
        return -FI_EBADFLAGS;
    }
    if ((count > INT_MAX) || ((batch->flags & FI_SYNC_ERR) && (batch->context == NULL))) {
        return -FI_EINVAL;
    }
    return (is_async && (batch->av->eq == NULL)) ? -FI_ENOEQ : fab_av_check_writable(batch->av);
}

/* Reports on the next address. `result` is 0 or a negative error. */
static void fab_insertion_record(fab_insertion_t *batch, int result, fi_addr_t index)
{
    if (batch->indexes != NULL) {
        batch->indexes[batch->num_tried] = index;
    }
    if (batch->flags & FI_SYNC_ERR) {
        ((int *)batch->context)[batch->num_tried] = -result;
    }
    if ((result != 0) && (batch->av->flags & FI_EVENT)) {
        fab_eq_post_error(batch->av->eq, &(struct fi_eq_err_entry){.fid     = &batch->av->fid.fid,
                                                                   .context = batch->context,
                                                                   .data    = batch->num_tried,
                                                                   .err     = -result});
    }

    batch->num_inserted += (result == 0);
    ++batch->num_tried;
}

static void fab_insertion_refuse(fab_insertion_t *batch, int result, const char *why)
{
    fab_warn(FI_LOG_AV, "cannot insert address %zu of the call: %s", batch->num_tried, why);
    fab_insertion_record(batch, result, FI_ADDR_NOTAVAIL);
}

static void fab_insertion_add(fab_insertion_t *batch, const ucp_name_t *name)
{
    fab_poller_t *poller = &batch->av->domain->poller;
    fi_addr_t     index;
    int           result;

    fab_poller_enter(poller);
    result = fab_table_insert(&batch->av->table, name, &index);
    fab_poller_leave(poller);

    if (result == 0) {
        fab_insertion_record(batch, 0, index);
    } else {
        fab_insertion_refuse(batch, result,
                             (result == -FI_ENOSPC) ? "the named address vector is full"
                                                    : "out of memory");
    }
}

static int fab_insertion_finish(const fab_insertion_t *batch)
{
    if (!(batch->av->flags & FI_EVENT)) {
        return (int)batch->num_inserted;
    }

    fab_eq_post(batch->av->eq, FI_AV_COMPLETE,
                &(struct fi_eq_entry){.fid     = &batch->av->fid.fid,
                                      .context = batch->context,
                                      .data    = batch->num_inserted});
    return 0;
}

int fab_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indexes,
                  uint64_t flags, void *context)
{
    fab_insertion_t batch  = {(fab_av_t *)fid, indexes, flags, context, 0, 0};
    uint32_t        format = batch.av->format;
    const char     *next   = addresses;
    int             result = fab_insertion_check(&batch, count);
    ucp_name_t      name;

    if ((result != 0) || ((addresses == NULL) && (count > 0))) {
        return result ?: -FI_EINVAL;
    }

    for (size_t i = 0; i < count; ++i) {
        const char *address = next;

        if (format == FI_ADDR_STR) {
            address = ((const char *const *)addresses)[i];
        } else {
            next += fab_address_stride(format, address);
        }

        if (fab_address_read(format, address, 0, &name) == 0) {
            fab_insertion_add(&batch, &name);
        } else {
            fab_insertion_refuse(&batch, -FI_EINVAL, "it is not in the domain's address format");
        }
    }
    return fab_insertion_finish(&batch);
}

/* Returns whether the sum is still an address. */
static int fab_av_step_ip(fab_sockaddr_t *address, size_t step)
{
    int      is_ipv6 = address->any.sa_family == AF_INET6;
    uint8_t *bytes = is_ipv6 ? address->ipv6.sin6_addr.s6_addr : (uint8_t *)&address->ipv4.sin_addr;

    for (size_t i = is_ipv6 ? sizeof(struct in6_addr) : sizeof(struct in_addr); i-- > 0;) {
        step += bytes[i];
        bytes[i] = (uint8_t)step;
        step >>= CHAR_BIT;
    }
    return step == 0;
}

/* Finds the node that comes `step` after the first: the next address, or "node08" after "node07".
 * Returns NULL, or why it failed. */
static const char *fab_av_resolve_node(const char *first, size_t step, const char *service,
                                       int family, fab_sockaddr_t *address)
{
    const char *digits = first + strlen(first);
    char        node[NI_MAXHOST];

    if (step == 0) {
        return fab_address_resolve(first, service, 0, family, address);
    }
    if (fab_address_resolve(first, service, FI_NUMERICHOST, family, address) == NULL) {
        return fab_av_step_ip(address, step) ? NULL : "the range passes the last address";
    }

    while ((digits > first) && isdigit((unsigned char)digits[-1])) {
        --digits;
    }
    if ((*digits == '\0') || (strstr(first, "://") != NULL)) {
        return "the host name of a range must end in a number";
    }

    snprintf(node, sizeof(node), "%.*s%0*llu", (int)(digits - first), first, (int)strlen(digits),
             strtoull(digits, NULL, 10) + step);
    return fab_address_resolve(node, service, 0, family, address);
}

static void fab_av_insert_ports(fab_insertion_t *batch, fab_sockaddr_t *address, size_t count)
{
    size_t     first = fab_sockaddr_port(address);
    ucp_name_t name;

    for (size_t port = first; port < first + count; ++port) {
        if (port > UINT16_MAX) {
            fab_insertion_refuse(batch, -FI_EINVAL, "the range passes the last port");
        } else {
            ucs_sockaddr_set_port(&address->any, (uint16_t)port);
            ucp_name_init_plain(&name, &address->any);
            fab_insertion_add(batch, &name);
        }
    }
}

int fab_av_insertsym(struct fid_av *fid, const char *node, size_t num_nodes, const char *service,
                     size_t num_services, fi_addr_t *indexes, uint64_t flags, void *context)
{
    fab_insertion_t batch  = {(fab_av_t *)fid, indexes, flags, context, 0, 0};
    int             family = fab_format_family(batch.av->format), result;
    fab_sockaddr_t  address;
    size_t          count;

    if ((node == NULL) || __builtin_mul_overflow(num_nodes, num_services, &count)) {
        return -FI_EINVAL;
    }
    result = fab_insertion_check(&batch, count);
    if (result != 0) {
        return result;
    }

    for (size_t step = 0; batch.num_tried < count; ++step) {
        const char *problem = fab_av_resolve_node(node, step, service, family, &address);

        if (problem == NULL) {
            fab_av_insert_ports(&batch, &address, num_services);
        }
        for (size_t i = 0; (problem != NULL) && (i < num_services); ++i) {
            fab_insertion_refuse(&batch, -FI_EADDRNOTAVAIL, problem);
        }
    }
    return fab_insertion_finish(&batch);
}

int fab_av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index_p,
                     uint64_t flags, void *context)
{
    return fab_av_insertsym(fid, node, 1, service, 1, index_p, flags, context);
}
