/* A peer that is in an address vector under several names, such as two addresses of its host.
 *
 * Messages are matched by the key of their sender's name. When a second name turns out to lead to a
 * peer that is known already, it becomes an alias: its key stands for the first name's from then
 * on, in receives that are posted and in messages that are stored too. */

#include "av.h"

#include <stdlib.h>

typedef struct {
    ucs_list_link_t list; /* in the address vector */
    uint64_t        key;
    uint64_t        source; /* the key that it stands for, which is no alias */
} fab_alias_t;

uint64_t fab_alias_resolve(const fab_av_t *av, uint64_t key)
{
    const fab_alias_t *alias;

    ucs_list_for_each (alias, &av->aliases, list) {
        if (alias->key == key) {
            return alias->source;
        }
    }
    return key;
}

fi_addr_t fab_alias_find(fab_av_t *av, uint64_t source)
{
    fi_addr_t          address = fab_table_find(&av->table, source);
    const fab_alias_t *alias;

    ucs_list_for_each (alias, &av->aliases, list) {
        if ((address == FI_ADDR_NOTAVAIL) && (alias->source == source)) {
            address = fab_table_find(&av->table, alias->key);
        }
    }
    return address;
}

void fab_alias_prune(fab_av_t *av, int drops_all)
{
    fab_alias_t *alias, *next;

    ucs_list_for_each_safe (alias, next, &av->aliases, list) {
        if (drops_all || (fab_table_find(&av->table, alias->key) == FI_ADDR_NOTAVAIL)) {
            ucs_list_del(&alias->list);
            free(alias);
        }
    }
}

static void fab_alias_tell_watches(fab_callback_t *callback)
{
    const fab_av_t *av = ucs_container_of(callback, fab_av_t, rekeying);
    fab_av_watch_t *watch;

    ucs_list_for_each (watch, &av->watches, list) {
        if (watch->aliased != NULL) {
            watch->aliased(watch, av);
        }
    }
}

/* A name that the peer only gave itself is replaced, since peers behind different gateways may
 * give the same name. Without memory for an alias, any name is replaced. */
uint64_t fab_alias_add(fab_av_t *av, uint64_t key, uint64_t source)
{
    fab_alias_t *alias, *other;

    key    = fab_alias_resolve(av, key);
    source = fab_alias_resolve(av, source);
    if ((source == 0) || (source == key) || (fab_alias_find(av, source) == FI_ADDR_NOTAVAIL) ||
        ((alias = malloc(sizeof(*alias))) == NULL)) {
        return key;
    }

    ucs_list_for_each (other, &av->aliases, list) {
        other->source = (other->source == key) ? source : other->source;
    }
    *alias = (fab_alias_t){.key = key, .source = source};
    ucs_list_add_tail(&av->aliases, &alias->list);
    av->rekeying.run = fab_alias_tell_watches;
    fab_poller_defer(&av->domain->poller, &av->rekeying);
    return source;
}
