/* Makes a link's queue pair, joins it to the peer's, and proves that the two reach each other. All
 * of it is part of the handshake, and runs under the async lock. */
#include "rc.h"

#include <uct/link/ip.h>
#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>

/* Offsets in a hello. */
enum {
    UCT_RC_HELLO_QP         = 0, /* 3 bytes, then the MTU */
    UCT_RC_HELLO_MTU        = 3,
    UCT_RC_HELLO_PSN        = 4, /* 3 bytes, then the number of reads that it serves at once */
    UCT_RC_HELLO_READS      = 7,
    UCT_RC_HELLO_BEACON     = 8,
    UCT_RC_HELLO_BEACON_KEY = 16,
    UCT_RC_HELLO_DOMAIN     = 20,
    UCT_RC_HELLO_LID        = 22,
    UCT_RC_HELLO_KINDS      = 24,
    UCT_RC_HELLO_NEEDS_GRH  = 25,
    UCT_RC_HELLO_IPV4       = 28, /* the last 4 bytes of that GID */
    UCT_RC_HELLO_IPV6       = 32,
    UCT_RC_HELLO_OTHER_GID  = 48,
    UCT_RC_HELLO_END        = 64
};

UCS_STATIC_ASSERT((int)UCT_RC_HELLO_END <= (int)UCT_HELLO_DATA_SIZE)

enum {
    UCT_RC_24_BITS       = 0xffffff,
    UCT_RC_DEFAULT_READS = 16,
    UCT_RC_ACK_TIMEOUT   = 18, /* 4.096 us times 2 to this power: about a second */
    UCT_RC_SILENCE       = 30, /* seconds after which an idle peer's host counts as dead */

    /* A peer that makes no call is alive, so a send to a full queue is retried for ever, each time
     * after 0.64 ms. */
    UCT_RC_RNR_RETRY = 7,
    UCT_RC_RNR_TIMER = 12
};

static ucs_status_t uct_rc_step_down(uct_rc_link_t *link, uct_verbs_trouble_t trouble,
                                     const char *what, const char *why)
{
    ucs_log_level_t level = uct_verbs_log_level(trouble);

    ucs_log(level, "rc_verbs/%s is not used for %s, as %s: %s", link->super.iface->dev_name,
            uct_peer_name(&link->super.peer).text, what, why);
    return uct_link_explain(&link->super, UCS_ERR_UNREACHABLE, "%s: %s", what, why);
}

static ucs_status_t uct_rc_lack_path(uct_rc_link_t *link, const char *what)
{
    return uct_rc_step_down(link, UCT_VERBS_TROUBLE_PATH, what,
                            "check that both ports are on one fabric, and UCX_NET_DEVICES, "
                            "UCX_IB_GID_INDEX and UCX_IB_PKEY on both sides");
}

/* No call tells how much an adapter can send inline, so this asks for less until it agrees. */
static int uct_rc_create_qp(uct_rc_link_t *link)
{
    uct_rc_iface_t *iface = uct_rc_iface_of(link);

    for (link->tx.max_inline = iface->config.tx_inline;; link->tx.max_inline /= 2) {
        struct ibv_qp_init_attr attr = {.qp_context = &link->events,
                                        .send_cq    = iface->queues.tx_cq,
                                        .recv_cq    = iface->queues.rx_cq,
                                        .srq        = iface->queues.srq,
                                        .cap     = {.max_send_wr     = link->tx.depth + UCT_RC_PROBES,
                                                    .max_send_sge    = 1,
                                                    .max_inline_data = link->tx.max_inline},
                                        .qp_type = IBV_QPT_RC};

        link->qp = ibv_create_qp(iface->port.device->pd, &attr);
        if (link->qp != NULL) {
            /* Some adapters agree, give less, and then read an "inline" frame from its buffer. */
            link->tx.max_inline = ucs_min(link->tx.max_inline, attr.cap.max_inline_data);
            return 1;
        }
        if (link->tx.max_inline == 0) {
            return 0;
        }
    }
}

static int uct_rc_create_beacon(uct_rc_link_t *link)
{
    /* A page to itself, which an old kernel withholds from a forked child. */
    link->beacon = aligned_alloc(ucs_get_page_size(), ucs_get_page_size());
    if (link->beacon == NULL) {
        return 0;
    }

    *link->beacon   = (uct_rc_beacon_t){.epoch = htole32(link->super.epoch)};
    link->beacon_mr = ibv_reg_mr(link->qp->pd, link->beacon, sizeof(*link->beacon),
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    return link->beacon_mr != NULL;
}

/* Not every provider of verbs sets errno. */
static int uct_rc_last_error(void)
{
    return (errno != 0) ? errno : EIO;
}

/* Returns 0, or an errno value. */
static int uct_rc_create(uct_rc_link_t *link)
{
    uct_rc_iface_t    *iface = uct_rc_iface_of(link);
    unsigned           limit = iface->port.device->attr.max_qp_wr - UCT_RC_PROBES;
    struct ibv_qp_attr attr  = {.qp_state        = IBV_QPS_INIT,
                                .pkey_index      = iface->port.pkey_index,
                                .port_num        = iface->port.number,
                                .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    int                error = uct_rc_queues_open(iface);

    if (error != 0) {
        return error;
    }

    link->tx.depth = ucs_roundup_pow2(ucs_min(iface->config.tx_queue_len, limit) + 1) / 2;
    link->tx.slots = calloc(link->tx.depth, sizeof(*link->tx.slots));
    if ((link->tx.slots == NULL) || !uct_rc_create_qp(link)) {
        return uct_rc_last_error();
    }

    link->elem.key = link->qp->qp_num;
    ucs_hash_insert(&iface->candidates, &link->elem);
    if (!uct_rc_create_beacon(link)) {
        return uct_rc_last_error();
    }
    return ibv_modify_qp(link->qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static struct sockaddr_storage uct_rc_local_address(const uct_rc_link_t *link)
{
    struct sockaddr_storage address = {0};
    socklen_t               size    = sizeof(address);

    getsockname(link->super.fd, (struct sockaddr *)&address, &size);
    return address;
}

/* For whichever comes first, packing this side's hello or unpacking the peer's. */
static ucs_status_t uct_rc_prepare(uct_rc_link_t *link)
{
    uct_rc_iface_t         *iface = uct_rc_iface_of(link);
    struct sockaddr_storage local;
    int                     error;

    if (link->qp != NULL) {
        return UCS_OK;
    }

    uct_verbs_port_refresh(&iface->port);
    error = uct_rc_create(link);
    if (error != 0) {
        return uct_rc_step_down(link, UCT_VERBS_TROUBLE_QUEUES, "its queues cannot be made",
                                uct_verbs_strerror(error));
    }

    /* Packets of an earlier queue pair with the same number must not fit. */
    ucs_random_bytes(&link->first_psn, sizeof(link->first_psn));
    link->first_psn &= UCT_RC_24_BITS;

    local = uct_rc_local_address(link);
    uct_verbs_port_describe(&iface->port, &local, &link->end);
    uct_ip_configure_stream(link->super.fd, UCT_RC_SILENCE);
    return UCS_OK;
}

static unsigned uct_rc_max_reads(const uct_rc_iface_t *iface, int adapter_limit)
{
    unsigned long wanted = iface->config.max_reads;

    return ucs_min((wanted == UCS_ULUNITS_AUTO) ? UCT_RC_DEFAULT_READS : wanted,
                   (unsigned long)adapter_limit);
}

static uct_verbs_gid_kind_t uct_rc_other_gid_kind(const uct_verbs_end_t *end)
{
    return (end->kinds & UCS_BIT(UCT_VERBS_GID_INFINIBAND)) ? UCT_VERBS_GID_INFINIBAND
                                                            : UCT_VERBS_GID_ROCE_V1;
}

static void uct_rc_pack_end(const uct_verbs_end_t *end, uint8_t *bytes)
{
    ucs_store_le16(bytes + UCT_RC_HELLO_LID, end->lid);
    bytes[UCT_RC_HELLO_KINDS]     = end->kinds;
    bytes[UCT_RC_HELLO_NEEDS_GRH] = end->needs_grh;
    memcpy(bytes + UCT_RC_HELLO_IPV4, end->gids[UCT_VERBS_GID_IPV4].raw + 12, 4);
    memcpy(bytes + UCT_RC_HELLO_IPV6, end->gids[UCT_VERBS_GID_IPV6].raw, 16);
    memcpy(bytes + UCT_RC_HELLO_OTHER_GID, end->gids[uct_rc_other_gid_kind(end)].raw, 16);
}

void uct_rc_unpack_end(uct_verbs_end_t *end, const uint8_t *bytes)
{
    *end = (uct_verbs_end_t){.lid       = ucs_load_le16(bytes + UCT_RC_HELLO_LID),
                             .kinds     = bytes[UCT_RC_HELLO_KINDS],
                             .needs_grh = bytes[UCT_RC_HELLO_NEEDS_GRH],
                             .gids[UCT_VERBS_GID_IPV4].raw = {[10] = 0xff, [11] = 0xff}};
    memcpy(end->gids[UCT_VERBS_GID_IPV4].raw + 12, bytes + UCT_RC_HELLO_IPV4, 4);
    memcpy(end->gids[UCT_VERBS_GID_IPV6].raw, bytes + UCT_RC_HELLO_IPV6, 16);
    memcpy(end->gids[uct_rc_other_gid_kind(end)].raw, bytes + UCT_RC_HELLO_OTHER_GID, 16);
}

ucs_status_t uct_rc_pack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_rc_link_t      *link   = uct_rc_link(base);
    uct_rc_iface_t     *iface  = uct_rc_iface_of(link);
    uct_verbs_device_t *device = iface->port.device;
    uint8_t            *bytes  = hello_data->bytes;
    ucs_status_t        status = uct_rc_prepare(link);

    if (status != UCS_OK) {
        return status;
    }

    ucs_store_le32(bytes + UCT_RC_HELLO_QP, link->qp->qp_num);
    bytes[UCT_RC_HELLO_MTU] = iface->port.attr.active_mtu;
    ucs_store_le32(bytes + UCT_RC_HELLO_PSN, link->first_psn);
    bytes[UCT_RC_HELLO_READS] = uct_rc_max_reads(iface, device->attr.max_qp_rd_atom);
    ucs_store_le64(bytes + UCT_RC_HELLO_BEACON, (uintptr_t)link->beacon);
    ucs_store_le32(bytes + UCT_RC_HELLO_BEACON_KEY, link->beacon_mr->rkey);
    ucs_store_le16(bytes + UCT_RC_HELLO_DOMAIN, device->super.id);
    uct_rc_pack_end(&link->end, bytes);
    return UCS_OK;
}

/* Returns 0, or an errno value. */
static int uct_rc_join(uct_rc_link_t *link, const struct ibv_ah_attr *route, const uint8_t *bytes)
{
    uct_rc_iface_t               *iface  = uct_rc_iface_of(link);
    const struct ibv_device_attr *limits = &iface->port.device->attr;

    struct ibv_qp_attr receiving = {
        .qp_state    = IBV_QPS_RTR,
        .ah_attr     = *route,
        .path_mtu    = ucs_min(iface->port.attr.active_mtu, (enum ibv_mtu)bytes[UCT_RC_HELLO_MTU]),
        .dest_qp_num = ucs_load_le32(bytes + UCT_RC_HELLO_QP) & UCT_RC_24_BITS,
        .rq_psn      = ucs_load_le32(bytes + UCT_RC_HELLO_PSN) & UCT_RC_24_BITS,
        .max_dest_rd_atomic = uct_rc_max_reads(iface, limits->max_qp_rd_atom),
        .min_rnr_timer      = UCT_RC_RNR_TIMER};
    struct ibv_qp_attr sending = {
        .qp_state      = IBV_QPS_RTS,
        .sq_psn        = link->first_psn,
        .timeout       = UCT_RC_ACK_TIMEOUT,
        .retry_cnt     = iface->config.retry_count,
        .rnr_retry     = UCT_RC_RNR_RETRY,
        .max_rd_atomic = uct_rc_max_reads(
            iface, ucs_min(limits->max_qp_init_rd_atom, (int)bytes[UCT_RC_HELLO_READS]))};

    int error = ibv_modify_qp(link->qp, &receiving,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    return (error != 0)
               ? error
               : ibv_modify_qp(link->qp, &sending,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

ucs_status_t uct_rc_unpack_hello(uct_link_t *base, uct_hello_data_t *hello_data)
{
    uct_rc_link_t     *link   = uct_rc_link(base);
    ucs_status_t       status = uct_rc_prepare(link);
    char               what[96];
    struct ibv_ah_attr route;
    uct_verbs_end_t    remote;
    int                error;

    if (status != UCS_OK) {
        return status;
    }

    if ((hello_data->bytes[UCT_RC_HELLO_MTU] < IBV_MTU_256) ||
        (hello_data->bytes[UCT_RC_HELLO_READS] == 0)) {
        return uct_rc_lack_path(link, "the peer's port has no MTU, or serves no reads");
    }

    uct_rc_unpack_end(&remote, hello_data->bytes);
    if (!uct_verbs_port_route(&uct_rc_iface_of(link)->port, &link->end, &remote,
                              uct_rc_local_address(link).ss_family, &route)) {
        return uct_rc_lack_path(link, "the ports have no kind of GID in common");
    }

    error = uct_rc_join(link, &route, hello_data->bytes);
    if (error != 0) {
        snprintf(what, sizeof(what), "the peer's port cannot be addressed (%s)",
                 ucs_sys_strerror(error));
        return uct_rc_lack_path(link, what);
    }

    link->peer_beacon     = ucs_load_le64(hello_data->bytes + UCT_RC_HELLO_BEACON);
    link->peer_beacon_key = ucs_load_le32(hello_data->bytes + UCT_RC_HELLO_BEACON_KEY);
    base->peer_domain     = ucs_load_le16(hello_data->bytes + UCT_RC_HELLO_DOMAIN);
    return UCS_OK;
}

/* The completion queue is the owner's, so a probe asks for no completion. Its one word shows by
 * itself that it has come. */
int uct_rc_probe_post(uct_rc_link_t *link)
{
    struct ibv_sge     sge = {(uintptr_t)&link->beacon->probed, sizeof(link->beacon->probed),
                              link->beacon_mr->lkey};
    struct ibv_send_wr wr  = {.wr_id   = UINT64_MAX,
                              .sg_list = &sge,
                              .num_sge = 1,
                              .opcode  = IBV_WR_RDMA_READ,
                              .wr.rdma = {link->peer_beacon, link->peer_beacon_key}},
                       *refused;

    ucs_store_relaxed(&link->beacon->probed, 0);
    return ibv_post_send(link->qp, &wr, &refused) == 0;
}

int uct_rc_probe_has_landed(const uct_rc_link_t *link)
{
    return ucs_load_relaxed(&link->beacon->probed) != 0;
}

/* That two hosts have a socket between them says little about their adapters. */
ucs_status_t uct_rc_probe(uct_link_t *base)
{
    uct_rc_link_t *link = uct_rc_link(base);

    if (link->deadline == 0) {
        link->deadline = ucs_time_now() + base->iface->connect_timeout;
        if (!uct_rc_probe_post(link)) {
            return uct_rc_lack_path(link, "the adapter refuses to read from the peer");
        }
    }

    if (uct_rc_probe_has_landed(link)) {
        return UCS_OK;
    }
    return (ucs_time_now() < link->deadline)
               ? UCS_INPROGRESS
               : uct_rc_lack_path(link, "the peer's adapter does not answer");
}
