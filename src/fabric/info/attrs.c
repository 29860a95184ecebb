/* The capability table of docs/fabric.md, and fi_getinfo(3)'s rules for hints. */
#include "attrs.h"
#include "auth.h"

#include <ucs/sys/math.h>
#include <uct/link/handshake.h>

#include <inttypes.h>

#define FAB_MSG_DIRECTIONS (FI_SEND | FI_RECV)
#define FAB_RMA_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define FAB_DOMAIN_CAPS    (FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV)

#define FAB_RAW_CAPS \
    (FI_MSG | FI_MULTICAST | FAB_MSG_DIRECTIONS | FI_SOURCE | FI_SOURCE_ERR | FAB_DOMAIN_CAPS)
#define FAB_ENGINE_CAPS                                                                       \
    (FI_MSG | FI_TAGGED | FAB_MSG_DIRECTIONS | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | \
     FI_SOURCE_ERR | FI_NAMED_RX_CTX | FI_TRIGGER | FI_FENCE | FI_RMA | FI_ATOMIC |           \
     FAB_RMA_DIRECTIONS | FI_RMA_EVENT | FI_RMA_PMEM | FAB_DOMAIN_CAPS)

/* These cost nothing until they are used, so they are reported unasked. */
#define FAB_FREE_CAPS (FI_MULTI_RECV | FI_TRIGGER | FI_FENCE | FAB_DOMAIN_CAPS)

#define FAB_SIDE_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_TRIGGER | FI_RMA_PMEM)
#define FAB_TX_CAPS \
    (FAB_SIDE_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_MULTICAST | FI_NAMED_RX_CTX | FI_FENCE)
#define FAB_RX_CAPS                                                                  \
    (FAB_SIDE_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | \
     FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT)

#define FAB_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)

#define FAB_EVERY_ORDER                                                                            \
    (FI_ORDER_STRICT | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | \
     FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Given only if asked for: an access would wait for a local target to read an earlier message. */
#define FAB_COSTLY_ORDERS (FI_ORDER_RAS | FI_ORDER_WAS)

/* Not SIZE_MAX, as programs add to it. */
#define FAB_MAX_MSG_SIZE (SIZE_MAX - 4096)

/* 64 fields of one bit, which is how libfabric says that any mask will do. */
#define FAB_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

#define FAB_PROTOCOL (FI_PROV_SPECIFIC | 0x57656674) /* "Weft" */

/* Memory alone limits a domain's objects, but programs size their tables by these numbers. */
enum { FAB_CQ_COUNT = 1024, FAB_OBJECT_COUNT = 1 << 16, FAB_REGION_COUNT = 1 << 24 };

/* The longest queue that may be asked for. */
enum { FAB_QUEUE_MAX = 1 << 20 };

/* FI_PROGRESS_CONTROL_UNIFIED, which libfabric 2.0 added. */
enum { FAB_PROGRESS_UNIFIED = 3 };

/* What later versions of libfabric appended to fi_domain_attr. */
typedef struct {
    size_t   max_ep_auth_key;    /* 1.20 */
    uint32_t max_group_id;       /* 2.0 */
    uint64_t max_cntr_value;     /* 2.5 */
    uint64_t max_err_cntr_value; /* 2.5 */
} fab_domain_tail_t;

const char *const fab_ep_kind_names[] = {
    [FAB_KIND_RDM]   = "FI_EP_RDM",
    [FAB_KIND_MSG]   = "FI_EP_MSG",
    [FAB_KIND_DGRAM] = "full FI_EP_DGRAM",
    [FAB_KIND_RAW]   = "raw FI_EP_DGRAM",
};

static const fab_attrs_t fab_engine_limits = {
    .caps        = FAB_ENGINE_CAPS,
    .tx_attr     = {.op_flags =
                        FAB_TX_OP_FLAGS | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE,
                    .msg_order     = FAB_EVERY_ORDER,
                    .inject_size   = FAB_INJECT_SIZE,
                    .size          = FAB_QUEUE_MAX,
                    .iov_limit     = FAB_IOV_LIMIT,
                    .rma_iov_limit = FAB_IOV_LIMIT},
    .rx_attr     = {.op_flags   = FI_COMPLETION | FI_MULTI_RECV,
                    .msg_order  = FAB_EVERY_ORDER,
                    .comp_order = FI_ORDER_STRICT | FI_ORDER_DATA,
                    .size       = FAB_QUEUE_MAX,
                    .iov_limit  = FAB_IOV_LIMIT},
    .ep_attr     = {.protocol           = FAB_PROTOCOL,
                    .protocol_version   = UCT_WIRE_VERSION,
                    .max_msg_size       = FAB_MAX_MSG_SIZE,
                    .max_order_raw_size = FAB_MAX_MSG_SIZE,
                    .max_order_war_size = FAB_MAX_MSG_SIZE,
                    .max_order_waw_size = FAB_MAX_MSG_SIZE,
                    .mem_tag_format     = FAB_TAG_FORMAT,
                    .auth_key_size      = FAB_AUTH_KEY_MAX},
    .domain_attr = {.mr_key_size    = sizeof(uint64_t),
                    .cq_data_size   = sizeof(uint64_t),
                    .cq_cnt         = FAB_CQ_COUNT,
                    .ep_cnt         = FAB_OBJECT_COUNT,
                    .tx_ctx_cnt     = FAB_OBJECT_COUNT,
                    .rx_ctx_cnt     = FAB_OBJECT_COUNT,
                    .max_ep_tx_ctx  = FAB_MAX_CONTEXTS,
                    .max_ep_rx_ctx  = FAB_MAX_CONTEXTS,
                    .max_ep_stx_ctx = FAB_OBJECT_COUNT,
                    .max_ep_srx_ctx = FAB_OBJECT_COUNT,
                    .cntr_cnt       = FAB_OBJECT_COUNT,
                    .mr_iov_limit   = FAB_IOV_LIMIT,
                    .caps           = FAB_DOMAIN_CAPS,
                    .auth_key_size  = FAB_AUTH_KEY_MAX,
                    .max_err_data   = FAB_CM_DATA_SIZE,
                    .mr_cnt         = FAB_REGION_COUNT},
};

static void fab_attrs_make_raw(fab_attrs_t *limits)
{
    limits->caps    = FAB_RAW_CAPS;
    limits->tx_attr = (struct fi_tx_attr){.op_flags    = FAB_TX_OP_FLAGS | FI_MULTICAST,
                                          .comp_order  = FI_ORDER_STRICT,
                                          .inject_size = FAB_RAW_SIZE,
                                          .size        = FAB_QUEUE_MAX,
                                          .iov_limit   = FAB_IOV_LIMIT};
    limits->ep_attr = (struct fi_ep_attr){
        .type = FI_EP_DGRAM, .protocol = FI_PROTO_UDP, .max_msg_size = FAB_RAW_SIZE};

    limits->rx_attr.op_flags           = FI_COMPLETION;
    limits->rx_attr.msg_order          = FI_ORDER_NONE;
    limits->domain_attr.cq_data_size   = 0;
    limits->domain_attr.auth_key_size  = 0;
    limits->domain_attr.max_ep_tx_ctx  = 1;
    limits->domain_attr.max_ep_rx_ctx  = 1;
    limits->domain_attr.max_ep_stx_ctx = 0;
    limits->domain_attr.max_ep_srx_ctx = 0;
}

void fab_attrs_limits(fab_ep_kind_t kind, fab_attrs_t *limits)
{
    *limits = fab_engine_limits;
    switch (kind) {
    case FAB_KIND_RDM:
        limits->ep_attr.type = FI_EP_RDM;
        break;
    case FAB_KIND_MSG:
        limits->ep_attr.type = FI_EP_MSG;
        break;
    case FAB_KIND_DGRAM:
        limits->ep_attr.type = FI_EP_DGRAM;
        break;
    default:
        fab_attrs_make_raw(limits);
        break;
    }
}

/* Copies no more of a structure than the headers of this build know. */
static void fab_attrs_read(uint32_t version, const struct fi_info *info, fab_attrs_t *attrs)
{
    *attrs = (fab_attrs_t){0};
    if (info == NULL) {
        return;
    }

    attrs->caps = info->caps;
    if (info->tx_attr != NULL) {
        attrs->tx_attr = *info->tx_attr;
    }
    if (info->rx_attr != NULL) {
        attrs->rx_attr = *info->rx_attr;
    }
    if (info->ep_attr != NULL) {
        attrs->ep_attr = *info->ep_attr;
    }
    if (info->domain_attr != NULL) {
        attrs->domain_attr = *info->domain_attr;
    }
    if (version < FI_VERSION(1, 5)) {
        attrs->ep_attr.auth_key_size = attrs->domain_attr.auth_key_size = 0;
    }
}

/* Only the fields that the caller's version has may be touched. */
static fab_domain_tail_t *fab_domain_tail(struct fi_domain_attr *attr)
{
    size_t end = ucs_offsetof(struct fi_domain_attr, tclass) + sizeof(attr->tclass);

    return UCS_PTR_BYTE_OFFSET(attr, ucs_align_up(end, sizeof(size_t)));
}

/* Each of these tests explains its own failure. */

static int fab_has_bits(const char *name, uint64_t asked, uint64_t offered, enum fi_type type,
                        ucs_string_buffer_t *why)
{
    uint64_t missing = asked & ~offered;
    char     text[512];

    if (missing != 0) {
        ucs_string_buffer_appendf(why, "%s has 0x%" PRIx64 " (%s), which is not offered", name,
                                  missing, fi_tostr_r(text, sizeof(text), &missing, type));
    }
    return missing == 0;
}

static int fab_is_within(const char *name, uint64_t asked, uint64_t limit, ucs_string_buffer_t *why)
{
    if (asked > limit) {
        ucs_string_buffer_appendf(why, "%s is %" PRIu64 ", over the limit of %" PRIu64, name, asked,
                                  limit);
    }
    return asked <= limit;
}

static int fab_is_choice(const char *name, uint32_t asked, uint32_t offered, enum fi_type type,
                         ucs_string_buffer_t *why)
{
    char text[64];

    if ((asked != 0) && (asked != offered)) {
        ucs_string_buffer_appendf(why, "%s is %s", name,
                                  fi_tostr_r(text, sizeof(text), &asked, type));
        return 0;
    }
    return 1;
}

static int fab_has_contexts(const char *name, size_t asked, size_t own_limit, size_t shared_limit,
                            ucs_string_buffer_t *why)
{
    if (asked != FI_SHARED_CONTEXT) {
        return fab_is_within(name, asked, own_limit, why);
    }
    if (shared_limit == 0) {
        ucs_string_buffer_appendf(why, "%s is FI_SHARED_CONTEXT, which is not offered", name);
    }
    return shared_limit > 0;
}

static int fab_is_key_size(const char *name, size_t asked, size_t limit, ucs_string_buffer_t *why)
{
    if (asked == FAB_AV_AUTH_KEY) {
        ucs_string_buffer_appendf(why, "%s is FI_AV_AUTH_KEY, which is not offered", name);
        return 0;
    }
    return fab_is_within(name, asked, limit, why);
}

#define FAB_HAS_BITS(_field, _type) fab_has_bits(#_field, asked->_field, limits->_field, _type, why)
#define FAB_IS_WITHIN(_field)       fab_is_within(#_field, asked->_field, limits->_field, why)
#define FAB_IS_KEY_SIZE(_field)     fab_is_key_size(#_field, asked->_field, limits->_field, why)

/* Programs often give each side all of the endpoint's capabilities, which does no harm. */
static int fab_meets_caps(const fab_attrs_t *asked, const fab_attrs_t *limits,
                          ucs_string_buffer_t *why)
{
    return FAB_HAS_BITS(caps, FI_TYPE_CAPS) && FAB_HAS_BITS(domain_attr.caps, FI_TYPE_CAPS) &&
           fab_has_bits("tx_attr.caps", asked->tx_attr.caps, limits->caps, FI_TYPE_CAPS, why) &&
           fab_has_bits("rx_attr.caps", asked->rx_attr.caps, limits->caps, FI_TYPE_CAPS, why);
}

static int fab_meets_sides(const fab_attrs_t *asked, const fab_attrs_t *limits,
                           ucs_string_buffer_t *why)
{
    return FAB_HAS_BITS(tx_attr.op_flags, FI_TYPE_OP_FLAGS) &&
           FAB_HAS_BITS(tx_attr.msg_order, FI_TYPE_MSG_ORDER) &&
           FAB_HAS_BITS(tx_attr.comp_order, FI_TYPE_MSG_ORDER) &&
           FAB_IS_WITHIN(tx_attr.inject_size) && FAB_IS_WITHIN(tx_attr.size) &&
           FAB_IS_WITHIN(tx_attr.iov_limit) && FAB_IS_WITHIN(tx_attr.rma_iov_limit) &&
           FAB_HAS_BITS(rx_attr.op_flags, FI_TYPE_OP_FLAGS) &&
           FAB_HAS_BITS(rx_attr.msg_order, FI_TYPE_MSG_ORDER) &&
           FAB_HAS_BITS(rx_attr.comp_order, FI_TYPE_MSG_ORDER) && FAB_IS_WITHIN(rx_attr.size) &&
           FAB_IS_WITHIN(rx_attr.iov_limit);
}

static int fab_meets_ep(const fab_attrs_t *asked, const fab_attrs_t *limits,
                        ucs_string_buffer_t *why)
{
    const struct fi_domain_attr *domain = &limits->domain_attr;

    return fab_is_choice("ep_attr.type", asked->ep_attr.type, limits->ep_attr.type, FI_TYPE_EP_TYPE,
                         why) &&
           fab_is_choice("ep_attr.protocol", asked->ep_attr.protocol, limits->ep_attr.protocol,
                         FI_TYPE_PROTOCOL, why) &&
           FAB_IS_WITHIN(ep_attr.protocol_version) && FAB_IS_WITHIN(ep_attr.max_msg_size) &&
           FAB_IS_WITHIN(ep_attr.max_order_raw_size) && FAB_IS_WITHIN(ep_attr.max_order_war_size) &&
           FAB_IS_WITHIN(ep_attr.max_order_waw_size) && FAB_IS_KEY_SIZE(ep_attr.auth_key_size) &&
           fab_has_contexts("ep_attr.tx_ctx_cnt", asked->ep_attr.tx_ctx_cnt, domain->max_ep_tx_ctx,
                            domain->max_ep_stx_ctx, why) &&
           fab_has_contexts("ep_attr.rx_ctx_cnt", asked->ep_attr.rx_ctx_cnt, domain->max_ep_rx_ctx,
                            domain->max_ep_srx_ctx, why);
}

static int fab_meets_domain(const fab_attrs_t *asked, const fab_attrs_t *limits,
                            ucs_string_buffer_t *why)
{
    return FAB_IS_WITHIN(domain_attr.mr_key_size) && FAB_IS_WITHIN(domain_attr.cq_data_size) &&
           FAB_IS_WITHIN(domain_attr.cq_cnt) && FAB_IS_WITHIN(domain_attr.ep_cnt) &&
           FAB_IS_WITHIN(domain_attr.tx_ctx_cnt) && FAB_IS_WITHIN(domain_attr.rx_ctx_cnt) &&
           FAB_IS_WITHIN(domain_attr.max_ep_tx_ctx) && FAB_IS_WITHIN(domain_attr.max_ep_rx_ctx) &&
           FAB_IS_WITHIN(domain_attr.max_ep_stx_ctx) && FAB_IS_WITHIN(domain_attr.max_ep_srx_ctx) &&
           FAB_IS_WITHIN(domain_attr.cntr_cnt) && FAB_IS_WITHIN(domain_attr.mr_iov_limit) &&
           FAB_IS_KEY_SIZE(domain_attr.auth_key_size) && FAB_IS_WITHIN(domain_attr.max_err_data) &&
           FAB_IS_WITHIN(domain_attr.mr_cnt);
}

/* Every model is offered, so these only have to be ones that exist. */
static int fab_meets_models(const struct fi_domain_attr *asked, ucs_string_buffer_t *why)
{
    return fab_is_within("domain_attr.threading", asked->threading, FI_THREAD_ENDPOINT, why) &&
           fab_is_within("domain_attr.control_progress", asked->control_progress,
                         FAB_PROGRESS_UNIFIED, why) &&
           fab_is_within("domain_attr.data_progress", asked->data_progress, FI_PROGRESS_MANUAL,
                         why) &&
           fab_is_within("domain_attr.resource_mgmt", asked->resource_mgmt, FI_RM_ENABLED, why) &&
           fab_is_within("domain_attr.av_type", asked->av_type, FI_AV_TABLE, why);
}

static int fab_meets_domain_tail(uint32_t version, const struct fi_info *hints,
                                 ucs_string_buffer_t *why)
{
    const fab_domain_tail_t *tail;

    if ((hints == NULL) || (hints->domain_attr == NULL) || (version < FI_VERSION(1, 20))) {
        return 1;
    }

    tail = fab_domain_tail(hints->domain_attr);
    return fab_is_within("domain_attr.max_ep_auth_key", tail->max_ep_auth_key, 0, why) &&
           ((version < FI_VERSION(2, 0)) ||
            fab_is_within("domain_attr.max_group_id", tail->max_group_id, 0, why));
}

int fab_attrs_meet(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                   ucs_string_buffer_t *why)
{
    fab_attrs_t asked;

    fab_attrs_read(version, hints, &asked);
    return fab_meets_ep(&asked, limits, why) && fab_meets_caps(&asked, limits, why) &&
           fab_meets_sides(&asked, limits, why) && fab_meets_domain(&asked, limits, why) &&
           fab_meets_models(&asked.domain_attr, why) && fab_meets_domain_tail(version, hints, why);
}

static uint64_t fab_caps_complete(uint64_t caps)
{
    if ((caps & (FI_MSG | FI_TAGGED)) && !(caps & FAB_MSG_DIRECTIONS)) {
        caps |= FAB_MSG_DIRECTIONS;
    }
    if ((caps & (FI_RMA | FI_ATOMIC)) && !(caps & FAB_RMA_DIRECTIONS)) {
        caps |= FAB_RMA_DIRECTIONS;
    }
    return caps | ((caps & FI_SOURCE_ERR) ? FI_SOURCE : 0);
}

static void fab_fill_caps(const fab_attrs_t *asked, const fab_attrs_t *limits, struct fi_info *info)
{
    uint64_t free = limits->caps & FAB_FREE_CAPS;
    uint64_t tx   = fab_caps_complete(asked->tx_attr.caps) & FAB_TX_CAPS;
    uint64_t rx   = fab_caps_complete(asked->rx_attr.caps) & FAB_RX_CAPS;

    /* FI_SOURCE_ERR turns a stranger's message into an error, so it is never volunteered: MPICH
     * asks for whatever it was shown. */
    uint64_t all = fab_caps_complete(asked->caps ?: (limits->caps & ~FI_SOURCE_ERR));

    info->caps          = all | tx | rx | free;
    info->tx_attr->caps = ((tx ?: all) | free) & FAB_TX_CAPS;
    info->rx_attr->caps = ((rx ?: all) | free) & FAB_RX_CAPS;
}

static void fab_fill_sides(const fab_attrs_t *asked, const fab_attrs_t *limits,
                           struct fi_info *info)
{
    struct fi_tx_attr *tx = info->tx_attr;
    struct fi_rx_attr *rx = info->rx_attr;

    *tx           = limits->tx_attr;
    tx->op_flags  = asked->tx_attr.op_flags;
    tx->msg_order = asked->tx_attr.msg_order ?: (tx->msg_order & ~FAB_COSTLY_ORDERS);
    tx->size      = ucs_max(asked->tx_attr.size, (size_t)FAB_TX_SIZE);
    tx->tclass    = asked->tx_attr.tclass;

    *rx = limits->rx_attr;
    rx->comp_order &= ~FI_ORDER_DATA; /* a hint may name it, as for `sockets`, but it is not kept */
    rx->op_flags            = asked->rx_attr.op_flags;
    rx->msg_order           = asked->rx_attr.msg_order ?: (rx->msg_order & ~FAB_COSTLY_ORDERS);
    rx->size                = ucs_max(asked->rx_attr.size, (size_t)FAB_RX_SIZE);
    rx->total_buffered_recv = asked->rx_attr.total_buffered_recv;
}

static void fab_fill_ep(const fab_attrs_t *asked, const fab_attrs_t *limits, struct fi_ep_attr *ep)
{
    *ep               = limits->ep_attr;
    ep->auth_key_size = asked->ep_attr.auth_key_size;
    ep->tx_ctx_cnt    = asked->ep_attr.tx_ctx_cnt ?: 1;
    ep->rx_ctx_cnt    = asked->ep_attr.rx_ctx_cnt ?: 1;
    if ((ep->mem_tag_format != 0) && (asked->ep_attr.mem_tag_format != 0)) {
        ep->mem_tag_format = asked->ep_attr.mem_tag_format;
    }
}

/* No bit is needed. The two modes of before 1.5 are not bits, but name a whole behaviour. */
static int fab_mr_mode(uint32_t version, int asked)
{
    if ((asked == FI_MR_BASIC) || (asked == FI_MR_SCALABLE)) {
        return asked;
    }
    return (version < FI_VERSION(1, 5)) ? FI_MR_SCALABLE : 0;
}

static void fab_fill_domain(const struct fi_domain_attr *asked, const fab_attrs_t *limits,
                            uint32_t version, struct fi_domain_attr *domain)
{
    char *name = domain->name;

    *domain                  = limits->domain_attr;
    domain->name             = name;
    domain->domain           = asked->domain;
    domain->threading        = asked->threading ?: FI_THREAD_SAFE;
    domain->control_progress = asked->control_progress ?: FI_PROGRESS_AUTO;
    domain->data_progress    = asked->data_progress ?: FI_PROGRESS_MANUAL;
    domain->resource_mgmt    = asked->resource_mgmt ?: FI_RM_ENABLED;
    domain->av_type          = asked->av_type;
    domain->mr_mode          = fab_mr_mode(version, asked->mr_mode);
    domain->auth_key_size    = asked->auth_key_size;
    domain->tclass           = asked->tclass;

    if (version >= FI_VERSION(2, 5)) {
        fab_domain_tail(domain)->max_cntr_value     = UINT64_MAX;
        fab_domain_tail(domain)->max_err_cntr_value = UINT64_MAX;
    }
}

void fab_attrs_fill(const fab_attrs_t *limits, uint32_t version, const struct fi_info *hints,
                    struct fi_info *info)
{
    fab_attrs_t asked;

    fab_attrs_read(version, hints, &asked);
    fab_fill_sides(&asked, limits, info);
    fab_fill_caps(&asked, limits, info);
    fab_fill_ep(&asked, limits, info->ep_attr);
    fab_fill_domain(&asked.domain_attr, limits, version, info->domain_attr);

    if (hints == NULL) {
        return;
    }

    info->handle = hints->handle;
    if (hints->fabric_attr != NULL) {
        info->fabric_attr->fabric = hints->fabric_attr->fabric;
    }

    /* On the engine, strict order makes a short message's completion wait for a long one's. */
    if ((limits->ep_attr.protocol == FAB_PROTOCOL) &&
        !(asked.rx_attr.comp_order & FI_ORDER_STRICT)) {
        info->rx_attr->comp_order = FI_ORDER_NONE;
    }
}
