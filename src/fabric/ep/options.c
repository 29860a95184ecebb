/* fi_getopt() and fi_setopt(), for endpoints and passive ones. Every option is a size_t. */
#include "endpoint.h"

#include <ucp/mem/typed_atomic.h>

/* libfabric 2 has these for messages, tagged messages, RMA and atomics, in that order. */
enum { FAB_OPT_MAX_SIZE = 12, FAB_OPT_INJECT_SIZE = 16, FAB_OPT_ATOMIC = 3, FAB_OPT_KINDS = 4 };

typedef struct {
    size_t  value;
    size_t *variable; /* NULL for a constant */
    int     is_limit; /* a caller may promise to stay below it */
} fab_option_t;

static int fab_option_find_limit(const fab_ep_t *ep, int name, fab_option_t *option)
{
    size_t largest =
        ((ep->info->ep_attr != NULL) ? ep->info->ep_attr->max_msg_size : 0) ?: SIZE_MAX;

    if ((name < FAB_OPT_MAX_SIZE) || (name >= FAB_OPT_INJECT_SIZE + FAB_OPT_KINDS)) {
        return 0;
    }

    option->is_limit = 1;
    option->value    = (name == FAB_OPT_MAX_SIZE + FAB_OPT_ATOMIC) ? UCP_TYPED_MAX_LENGTH
                       : ((name < FAB_OPT_INJECT_SIZE) || (largest < FAB_INJECT_SIZE))
                           ? largest
                           : FAB_INJECT_SIZE;
    return 1;
}

/* Returns whether the object has the option. */
static int fab_option_find(fid_t fid, int level, int name, fab_option_t *option)
{
    fab_ep_t *ep = (fid->fclass == FI_CLASS_PEP) ? NULL : ((fab_ep_t *)fid)->base;

    *option = (fab_option_t){0};
    if (level != FI_OPT_ENDPOINT) {
        return 0;
    }
    if (name == FI_OPT_CM_DATA_SIZE) {
        option->value = FAB_CM_DATA_SIZE;
        return (ep == NULL) || ep->cls->needs_eq;
    }
    if (ep == NULL) {
        return 0;
    }
    if (name == FI_OPT_MIN_MULTI_RECV) {
        option->variable = &ep->min_multi_recv;
        return 1;
    }
    return fab_option_find_limit(ep, name, option);
}

static void fab_option_copy(fid_t fid, void *to, const void *from)
{
    fab_poller_t *poller = &((fab_ep_t *)fid)->domain->poller;

    fab_poller_enter(poller);
    memcpy(to, from, sizeof(size_t));
    fab_poller_leave(poller);
}

int fab_option_get(fid_t fid, int level, int name, void *value, size_t *length_p)
{
    fab_option_t option;
    size_t       room;

    if ((value == NULL) || (length_p == NULL)) {
        return -FI_EINVAL;
    }
    if (!fab_option_find(fid, level, name, &option)) {
        return -FI_ENOPROTOOPT;
    }

    room      = *length_p;
    *length_p = sizeof(option.value);
    if (room < sizeof(option.value)) {
        return -FI_ETOOSMALL;
    }

    if (option.variable != NULL) {
        fab_option_copy(fid, &option.value, option.variable);
    }
    memcpy(value, &option.value, sizeof(option.value));
    return 0;
}

int fab_option_set(fid_t fid, int level, int name, const void *value, size_t length)
{
    fab_option_t option;
    size_t       wanted;

    if (value == NULL) {
        return -FI_EINVAL;
    }
    if (!fab_option_find(fid, level, name, &option) ||
        ((option.variable == NULL) && !option.is_limit)) {
        return -FI_ENOPROTOOPT;
    }
    if (length != sizeof(wanted)) {
        return (length < sizeof(wanted)) ? -FI_ETOOSMALL : -FI_EINVAL;
    }

    memcpy(&wanted, value, sizeof(wanted));
    if (option.variable != NULL) {
        fab_option_copy(fid, option.variable, &wanted);
    }
    return (option.is_limit && (wanted > option.value)) ? -FI_EINVAL : 0;
}
