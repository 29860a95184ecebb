/* A peer that is in an address vector under several names, such as two addresses of its host.
 *
 * Messages are matched by the key of their sender's name. When a second name turns out to lead to a
 * peer that is known already, it becomes an alias: its key stands for the first name's from then
 * on, in receives that are posted and in messages that are stored too. */
#include <fabric/ep/transfer/call.h>
#include <ucp/proto/tag.h>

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

/* Each message goes to the back in turn, which keeps their order. */
static void fab_alias_rekey_messages(const fab_av_t *av, ucp_match_queue_t *queue)
{
    for (size_t left = ucs_list_length(&queue->messages); left > 0; --left) {
        ucp_match_message_t *message = ucs_list_head(&queue->messages, ucp_match_message_t, list);
        ucp_match_bits_t     bits    = message->bits;

        bits.source = fab_alias_resolve(av, bits.source);
        ucp_match_remove_message(queue, message);
        ucp_match_add_message(queue, message, bits);
    }
}

static void fab_alias_rekey_station(const fab_av_t *av, const fab_station_t *station)
{
    for (unsigned i = 0; i < station->mailbox.num_queues; ++i) {
        fab_alias_rekey_messages(av, station->mailbox.queues[i]);
    }

    for (unsigned i = 0; i < station->mailbox.num_queues / FAB_QUEUES; ++i) {
        fab_ep_t *ep = station->receivers[i];

        if (ep != NULL) {
            for (size_t index = 0; index < ep->num_peers; ++index) {
                ep->peers[index].key = 0;
            }
            fab_recv_rekey(ep->shared_rx ?: ep, av);
        }
    }
}

void fab_alias_rekey(fab_chore_t *chore)
{
    const fab_av_t *av = ucs_container_of(chore, fab_av_t, rekeying);
    const fab_ep_t *ep;

    ucs_list_for_each (ep, &av->watches, av_watch.list) {
        if (ep->station != NULL) {
            fab_alias_rekey_station(av, ep->station);
        }
    }
}

/* A name that the peer only gave itself is replaced, since peers behind different gateways may
 * give the same one. Without memory any name is. */
uint64_t fab_alias_on_name(ucp_session_t *session, uint64_t key)
{
    fab_av_t *av =
        ucs_container_of(ucp_session_mailbox(session), fab_station_t, mailbox)->owner->av;
    uint64_t     source = ucp_session_source(session);
    fab_alias_t *alias, *other;

    if (av == NULL) {
        return key;
    }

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
    fab_hub_defer(&av->domain->hub, &av->rekeying);
    return source;
}
