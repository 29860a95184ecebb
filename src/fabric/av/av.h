/* Address vectors. An fi_addr_t is an index, in a map as in a table. The domain's poller guards the
 * table and the watches. */
#ifndef FAB_AV_H
#define FAB_AV_H

#include "av_table.h"

#include <fabric/cq/eq.h>

typedef struct fab_av fab_av_t;

/* How an endpoint hears that an entry has gone, or that a name has become an alias. Either function
 * may be NULL. */
typedef struct fab_av_watch {
    ucs_list_link_t list;
    void (*removed)(struct fab_av_watch *watch, size_t index);
    void (*aliased)(struct fab_av_watch *watch, const fab_av_t *av);
} fab_av_watch_t;

struct fab_av {
    struct fid_av   fid;
    fab_domain_t   *domain;
    int             rx_ctx_bits;
    uint64_t        flags;
    uint32_t        format;
    fab_eq_t       *eq;      /* or NULL */
    ucs_list_link_t watches; /* it is in use while there are any */
    fab_table_t     table;
    ucs_list_link_t aliases;
    fab_callback_t  rekeying; /* applies a new alias to what is posted and stored */
};

/* Leaves out the bits that name a receive context. */
static inline size_t fab_av_index(const fab_av_t *av, fi_addr_t address)
{
    return address & (UINT64_MAX >> av->rx_ctx_bits);
}

int fab_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av_p,
                void *context);

int fab_av_check_writable(const fab_av_t *av);

/* alias.c. Inside the poller. */

/* The source by which messages from the name with that key are matched. */
uint64_t fab_alias_resolve(const fab_av_t *av, uint64_t key);

/* An entry for a source, or FI_ADDR_NOTAVAIL. */
fi_addr_t fab_alias_find(fab_av_t *av, uint64_t source);

/* Drops the aliases whose names have been removed, or all. */
void fab_alias_prune(fab_av_t *av, int drops_all);

/* The name with `key` has led to a peer that is matched as `source`, or as nothing yet if that is
 * 0. Returns the source by which to match the peer from now on. */
uint64_t fab_alias_add(fab_av_t *av, uint64_t key, uint64_t source);

/* av_insert.c */

int fab_av_insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indexes,
                  uint64_t flags, void *context);
int fab_av_insertsym(struct fid_av *fid, const char *node, size_t num_nodes, const char *service,
                     size_t num_services, fi_addr_t *indexes, uint64_t flags, void *context);
int fab_av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index_p,
                     uint64_t flags, void *context);

#endif
