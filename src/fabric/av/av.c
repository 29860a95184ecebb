/* Opens and closes address vectors, and looks up and removes their entries. */
#include "av.h"

#include <fabric/base/address.h>
#include <fabric/base/provider.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FAB_AV_OPEN_FLAGS (FI_EVENT | FI_READ | FI_SYMMETRIC)

enum { FAB_AV_MAX_RX_CTX_BITS = 16 };

int fab_av_check_writable(const fab_av_t *av)
{
    if (av->flags & FI_READ) {
        fab_warn(FI_LOG_AV, "an address vector that was opened with FI_READ cannot be changed");
        return -FI_EACCES;
    }
    return 0;
}

static int fab_av_remove_one(fab_av_t *av, fi_addr_t address)
{
    size_t          index = fab_av_index(av, address);
    fab_av_watch_t *watch;

    if (fab_table_get(&av->table, index) == NULL) {
        fab_warn(FI_LOG_AV, "cannot remove 0x%" PRIx64 ", which is not in the address vector",
                 address);
        return -FI_EINVAL;
    }

    ucs_list_for_each (watch, &av->watches, list) {
        if (watch->removed != NULL) {
            watch->removed(watch, index);
        }
    }
    fab_table_remove(&av->table, index);
    return 0;
}

/* An address that is not there does not keep the others in. */
static int fab_av_remove(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    fab_av_t *av     = (fab_av_t *)fid;
    int       result = (flags != 0) ? -FI_EBADFLAGS : fab_av_check_writable(av);

    if ((result != 0) || ((addresses == NULL) && (count > 0))) {
        return result ?: -FI_EINVAL;
    }

    fab_poller_enter(&av->domain->poller);
    for (size_t i = 0; i < count; ++i) {
        result = fab_av_remove_one(av, addresses[i]) ?: result;
    }
    fab_alias_prune(av, 0);
    fab_poller_leave(&av->domain->poller);
    return result;
}

static int fab_av_lookup(struct fid_av *fid, fi_addr_t index, void *address, size_t *length_p)
{
    fab_av_t         *av     = (fab_av_t *)fid;
    int               result = -FI_EINVAL;
    const ucp_name_t *name;

    fab_poller_enter(&av->domain->poller);
    name = fab_table_get(&av->table, fab_av_index(av, index));
    if ((name != NULL) && (length_p != NULL)) {
        result = fab_address_write(av->format, name, address, length_p);
    }
    fab_poller_leave(&av->domain->poller);

    /* Here a short buffer is no error; the length tells. */
    return (result == -FI_ETOOSMALL) ? 0 : result;
}

static const char *fab_av_straddr(struct fid_av *fid, const void *address, char *buffer,
                                  size_t *length_p)
{
    char       text[FAB_ADDRESS_TEXT_MAX] = "(not an address)";
    ucp_name_t name;

    if (fab_address_read(((fab_av_t *)fid)->format, address, 0, &name) == 0) {
        fab_address_text(&name, text);
    }
    *length_p = snprintf(buffer, (buffer != NULL) ? *length_p : 0, "%s", text) + 1;
    return buffer;
}

static int fab_av_bind(struct fid *fid, struct fid *eq, uint64_t flags)
{
    return (flags != 0) ? -FI_EBADFLAGS : fab_eq_bind(&((fab_av_t *)fid)->eq, eq, NULL);
}

static int fab_av_close(struct fid *fid)
{
    fab_av_t     *av     = (fab_av_t *)fid;
    fab_domain_t *domain = av->domain;
    int           is_in_use;

    fab_poller_enter(&domain->poller);
    is_in_use = !ucs_list_is_empty(&av->watches);
    fab_poller_leave(&domain->poller);
    if (is_in_use) {
        return -FI_EBUSY;
    }

    fab_eq_unbind(av->eq, fid, NULL);
    fab_alias_prune(av, 1);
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
    int       result = ((attr == NULL) || (av_p == NULL)) ? -FI_EINVAL : fab_av_check_attr(attr);
    fab_av_t *av;

    if (result != 0) {
        return result;
    }

    av     = calloc(1, sizeof(*av));
    result = (av != NULL) ? fab_av_init_table(&av->table, attr) : -FI_ENOMEM;
    if (result != 0) {
        free(av);
        return result;
    }

    av->fid         = (struct fid_av){{FI_CLASS_AV, context, &fab_av_fid_ops}, &fab_av_ops};
    av->domain      = ucs_container_of(domain, fab_domain_t, fid);
    av->rx_ctx_bits = attr->rx_ctx_bits;
    av->flags       = attr->flags;
    av->format      = av->domain->info->addr_format;
    ucs_list_head_init(&av->aliases);
    ucs_list_head_init(&av->watches);
    fab_users_add(&av->domain->users, 1);

    attr->type = attr->type ?: FI_AV_TABLE;
    *av_p      = &av->fid;
    return 0;
}
