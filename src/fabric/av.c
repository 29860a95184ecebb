/* Address vectors. An insertion only records a name: the engine connects on first use. So it is
 * done by the time the call returns, even where its result goes to an event queue. */
#include "address.h"
#include "av_table.h"
#include "provider.h"

#include <ucs/sys/sock.h>

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAB_AV_OPEN_FLAGS   (FI_EVENT | FI_READ | FI_SYMMETRIC)
#define FAB_AV_INSERT_FLAGS (FI_MORE | FI_SYNC_ERR)

enum { FAB_AV_MAX_RX_CTX_BITS = 16 };

typedef struct {
    fab_av_t    super;
    uint64_t    flags;
    uint32_t    format;
    fab_eq_t   *eq; /* or NULL */
    fab_table_t table;
} fab_vector_t;

/* One call that inserts, and where its results go. */
typedef struct {
    fab_vector_t *av;
    fi_addr_t    *indexes; /* or NULL */
    uint64_t      flags;
    void         *context;
    size_t        num_tried, num_inserted;
} fab_insertion_t;

static fab_vector_t *fab_vector_of(void *av)
{
    return av;
}

const ucp_name_t *fab_av_name(fab_av_t *av, size_t index)
{
    return fab_table_get(&fab_vector_of(av)->table, index);
}

fi_addr_t fab_av_find(fab_av_t *av, uint64_t key)
{
    return fab_table_find(&fab_vector_of(av)->table, key);
}

static int fab_av_check_writable(const fab_vector_t *av)
{
    if (av->flags & FI_READ) {
        fab_warn(FI_LOG_AV, "an address vector that was opened with FI_READ cannot be changed");
        return -FI_EACCES;
    }
    return 0;
}

static int fab_insertion_check(const fab_insertion_t *call, size_t count)
{
    int is_async = !!(call->av->flags & FI_EVENT);

    if ((call->flags & ~FAB_AV_INSERT_FLAGS) || (is_async && (call->flags & FI_SYNC_ERR))) {
        return -FI_EBADFLAGS;
    }
    if ((count > INT_MAX) || ((call->flags & FI_SYNC_ERR) && (call->context == NULL))) {
        return -FI_EINVAL;
    }
    return (is_async && (call->av->eq == NULL)) ? -FI_ENOEQ : fab_av_check_writable(call->av);
}

/* Reports on the next address. `result` is 0 or a negative error. */
static void fab_insertion_record(fab_insertion_t *call, int result, fi_addr_t index)
{
    if (call->indexes != NULL) {
        call->indexes[call->num_tried] = index;
    }
    if (call->flags & FI_SYNC_ERR) {
        ((int *)call->context)[call->num_tried] = -result;
    }
    if ((result != 0) && (call->av->flags & FI_EVENT)) {
        fab_eq_post_error(call->av->eq, &(struct fi_eq_err_entry){.fid = &call->av->super.fid.fid,
                                                                  .context = call->context,
                                                                  .data    = call->num_tried,
                                                                  .err     = -result});
    }

    call->num_inserted += (result == 0);
    ++call->num_tried;
}

static void fab_insertion_refuse(fab_insertion_t *call, int result, const char *why)
{
    fab_warn(FI_LOG_AV, "cannot insert address %zu of the call: %s", call->num_tried, why);
    fab_insertion_record(call, result, FI_ADDR_NOTAVAIL);
}

static void fab_insertion_add(fab_insertion_t *call, const ucp_name_t *name)
{
    fab_hub_t *hub = &call->av->super.domain->hub;
    fi_addr_t  index;
    int        result;

    fab_hub_enter(hub);
    result = fab_table_insert(&call->av->table, name, &index);
    fab_hub_leave(hub);

    if (result == 0) {
        fab_insertion_record(call, 0, index);
    } else {
        fab_insertion_refuse(call, result,
                             (result == -FI_ENOSPC) ? "the named address vector is full"
                                                    : "out of memory");
    }
}

static int fab_insertion_finish(const fab_insertion_t *call)
{
    if (!(call->av->flags & FI_EVENT)) {
        return (int)call->num_inserted;
    }

    fab_eq_post(call->av->eq, FI_AV_COMPLETE,
                &(struct fi_eq_entry){.fid     = &call->av->super.fid.fid,
                                      .context = call->context,
                                      .data    = call->num_inserted});
    return 0;
}

static int fab_av_insert(struct fid_av *fid, const void *addresses, size_t count,
                         fi_addr_t *indexes, uint64_t flags, void *context)
{
    fab_insertion_t call   = {fab_vector_of(fid), indexes, flags, context, 0, 0};
    uint32_t        format = call.av->format;
    const char     *next   = addresses;
    int             result = fab_insertion_check(&call, count);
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
            fab_insertion_add(&call, &name);
        } else {
            fab_insertion_refuse(&call, -FI_EINVAL, "it is not in the domain's address format");
        }
    }
    return fab_insertion_finish(&call);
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

static void fab_av_insert_ports(fab_insertion_t *call, fab_sockaddr_t *address, size_t count)
{
    size_t     first = fab_sockaddr_port(address);
    ucp_name_t name;

    for (size_t port = first; port < first + count; ++port) {
        if (port > UINT16_MAX) {
            fab_insertion_refuse(call, -FI_EINVAL, "the range passes the last port");
        } else {
            ucs_sockaddr_set_port(&address->any, (uint16_t)port);
            ucp_name_init_plain(&name, &address->any);
            fab_insertion_add(call, &name);
        }
    }
}

static int fab_av_insertsym(struct fid_av *fid, const char *node, size_t num_nodes,
                            const char *service, size_t num_services, fi_addr_t *indexes,
                            uint64_t flags, void *context)
{
    fab_insertion_t call   = {fab_vector_of(fid), indexes, flags, context, 0, 0};
    int             family = fab_format_family(call.av->format), result;
    fab_sockaddr_t  address;
    size_t          count;

    if ((node == NULL) || __builtin_mul_overflow(num_nodes, num_services, &count)) {
        return -FI_EINVAL;
    }
    result = fab_insertion_check(&call, count);
    if (result != 0) {
        return result;
    }

    for (size_t step = 0; call.num_tried < count; ++step) {
        const char *problem = fab_av_resolve_node(node, step, service, family, &address);

        if (problem == NULL) {
            fab_av_insert_ports(&call, &address, num_services);
        }
        for (size_t i = 0; (problem != NULL) && (i < num_services); ++i) {
            fab_insertion_refuse(&call, -FI_EADDRNOTAVAIL, problem);
        }
    }
    return fab_insertion_finish(&call);
}

static int fab_av_insertsvc(struct fid_av *fid, const char *node, const char *service,
                            fi_addr_t *index_p, uint64_t flags, void *context)
{
    return fab_av_insertsym(fid, node, 1, service, 1, index_p, flags, context);
}

/* Leaves out the bits that name a receive context. */
static size_t fab_av_index(const fab_av_t *av, fi_addr_t address)
{
    return address & (UINT64_MAX >> av->rx_ctx_bits);
}

static int fab_av_remove_one(fab_vector_t *av, fi_addr_t address)
{
    size_t          index = fab_av_index(&av->super, address);
    fab_av_watch_t *watch;

    if (fab_table_get(&av->table, index) == NULL) {
        fab_warn(FI_LOG_AV, "cannot remove 0x%" PRIx64 ", which is not in the address vector",
                 address);
        return -FI_EINVAL;
    }

    ucs_list_for_each (watch, &av->super.watches, list) {
        watch->removed(watch, index);
    }
    fab_table_remove(&av->table, index);
    return 0;
}

/* An address that is not there does not keep the others in. */
static int fab_av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    fab_vector_t *av     = fab_vector_of(fid);
    int           result = (flags != 0) ? -FI_EBADFLAGS : fab_av_check_writable(av);

    if ((result != 0) || ((addresses == NULL) && (count > 0))) {
        return result ?: -FI_EINVAL;
    }

    fab_hub_enter(&av->super.domain->hub);
    for (size_t i = 0; i < count; ++i) {
        result = fab_av_remove_one(av, addresses[i]) ?: result;
    }
    fab_hub_leave(&av->super.domain->hub);
    return result;
}

static int fab_av_lookup(struct fid_av *fid, fi_addr_t index, void *address, size_t *length_p)
{
    fab_vector_t     *av     = fab_vector_of(fid);
    int               result = -FI_EINVAL;
    const ucp_name_t *name;

    fab_hub_enter(&av->super.domain->hub);
    name = fab_table_get(&av->table, fab_av_index(&av->super, index));
    if ((name != NULL) && (length_p != NULL)) {
        result = fab_address_write(av->format, name, address, length_p);
    }
    fab_hub_leave(&av->super.domain->hub);

    /* Here a short buffer is no error; the length tells. */
    return (result == -FI_ETOOSMALL) ? 0 : result;
}

static const char *fab_av_straddr(struct fid_av *fid, const void *address, char *buffer,
                                  size_t *length_p)
{
    char       text[FAB_ADDRESS_TEXT_MAX] = "(not an address)";
    ucp_name_t name;

    if (fab_address_read(fab_vector_of(fid)->format, address, 0, &name) == 0) {
        fab_address_text(&name, text);
    }
    *length_p = snprintf(buffer, (buffer != NULL) ? *length_p : 0, "%s", text) + 1;
    return buffer;
}

static int fab_av_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
    fab_vector_t *av = fab_vector_of(fid);

    if (flags != 0) {
        return -FI_EBADFLAGS;
    }
    if ((eq == NULL) || (eq->fclass != FI_CLASS_EQ) || (av->eq != NULL)) {
        return -FI_EINVAL;
    }

    av->eq = ucs_container_of(eq, fab_eq_t, fid.fid);
    fab_users_add(&av->eq->users, 1);
    return 0;
}

static int fab_av_close(struct fid *fid)
{
    fab_vector_t *av     = fab_vector_of(fid);
    fab_domain_t *domain = av->super.domain;
    int           is_in_use;

    fab_hub_enter(&domain->hub);
    is_in_use = !ucs_list_is_empty(&av->super.watches);
    fab_hub_leave(&domain->hub);
    if (is_in_use) {
        return -FI_EBUSY;
    }

    if (av->eq != NULL) {
        fab_eq_forget(av->eq, fid);
        fab_users_add(&av->eq->users, -1);
    }
    fab_table_cleanup(&av->table);
    free(av);
    fab_users_add(&domain->users, -1);
    return 0;
}

static struct fi_ops fab_av_fid_ops = FAB_FID_OPS(fab_av_close, fab_av_bind, FAB_UNSUPPORTED);

static struct fi_ops_av fab_av_ops = {
    .size      = sizeof(struct fi_ops_av),
    .insert    = fab_av_insert,
    .insertsvc = fab_av_insertsvc,
    .insertsym = fab_av_insertsym,
    .remove    = fab_av_remove,
    .lookup    = fab_av_lookup,
    .straddr   = fab_av_straddr,
    .av_set    = FAB_UNSUPPORTED,
};

static int fab_av_check_attr(const struct fi_av_attr *attr)
{
    if (attr->flags & ~FAB_AV_OPEN_FLAGS) {
        return -FI_EBADFLAGS;
    }

    if ((unsigned)attr->type > FI_AV_TABLE) {
        fab_warn(FI_LOG_AV, "%d is not a type of address vector", attr->type);
    } else if ((unsigned)attr->rx_ctx_bits > FAB_AV_MAX_RX_CTX_BITS) {
        fab_warn(FI_LOG_AV, "rx_ctx_bits is %d, and must be from 0 to %d", attr->rx_ctx_bits,
                 FAB_AV_MAX_RX_CTX_BITS);
    } else if ((attr->flags & FI_READ) && (attr->name == NULL)) {
        fab_warn(FI_LOG_AV, "only a named address vector can be opened with FI_READ");
    } else if ((attr->name != NULL) && (attr->count > FAB_TABLE_SHARED_CAPACITY)) {
        fab_warn(FI_LOG_AV, "a named address vector holds %d addresses, not %zu",
                 FAB_TABLE_SHARED_CAPACITY, attr->count);
    } else {
        return 0;
    }
    return -FI_EINVAL;
}

static int fab_av_init_table(fab_table_t *table, struct fi_av_attr *attr)
{
    int result;

    if (attr->name == NULL) {
        fab_table_init(table);
        return 0;
    }

    /* Programs read the fi_addr_t of each entry at map_addr. */
    result = fab_table_init_shared(table, attr->name, !(attr->flags & FI_READ));
    if (result == 0) {
        attr->map_addr = table->indexes;
    }
    return result;
}

int fab_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av_p,
                void *context)
{
    int result = ((attr == NULL) || (av_p == NULL)) ? -FI_EINVAL : fab_av_check_attr(attr);
    fab_vector_t *av;

    if (result != 0) {
        return result;
    }

    av     = calloc(1, sizeof(*av));
    result = (av != NULL) ? fab_av_init_table(&av->table, attr) : -FI_ENOMEM;
    if (result != 0) {
        free(av);
        return result;
    }

    av->super.fid         = (struct fid_av){{FI_CLASS_AV, context, &fab_av_fid_ops}, &fab_av_ops};
    av->super.domain      = ucs_container_of(domain, fab_domain_t, fid);
    av->super.rx_ctx_bits = attr->rx_ctx_bits;
    av->flags             = attr->flags;
    av->format            = av->super.domain->info->addr_format;
    ucs_list_head_init(&av->super.watches);
    fab_users_add(&av->super.domain->users, 1);

    attr->type = attr->type ?: FI_AV_TABLE;
    *av_p      = &av->super.fid;
    return 0;
}
