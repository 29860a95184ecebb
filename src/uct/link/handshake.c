/* Proves who is at the other end of a connection, and has both ends agree on whether to use it.
 *
 * The connector says hello and the acceptor answers in kind. One side then gives the verdict: the
 * connector if the link has a connection id, otherwise the lower identity, which thus sees every
 * candidate of the pair and can choose exactly one. Where frames take another way than these bytes,
 * the connector first probes that way, and tells the acceptor that it works.
 *
 * A connection that is to replace a link's (a claim; see resume.h) takes the same steps.
 *
 * A hello states its length, so a later release may append fields: this one skips them. */
#include "resume.h"

#include <ucs/debug/log.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/math.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>

/* Offsets in a hello. */
enum {
    UCT_HELLO_MAGIC     = 0,
    UCT_HELLO_VERSION   = 4,
    UCT_HELLO_ANSWER    = 6,
    UCT_HELLO_COMPONENT = 7,
    UCT_HELLO_LENGTH    = 8,
    UCT_HELLO_FEATURES  = 16,
    UCT_HELLO_SENDER    = 24,
    UCT_HELLO_ADDRESSEE = UCT_HELLO_SENDER + UCT_PEER_PACKED_SIZE,
    UCT_HELLO_CONN_ID   = UCT_HELLO_ADDRESSEE + UCT_ID_SIZE,
    UCT_HELLO_DATA      = UCT_HELLO_CONN_ID + UCT_ID_SIZE
};

UCS_STATIC_ASSERT(UCT_HELLO_DATA + UCT_HELLO_DATA_SIZE == UCT_HELLO_SIZE)

/* In the acceptor's hello. In a refusal, all that follows the length is zero. */
typedef enum {
    UCT_ANSWER_WELCOME,
    UCT_ANSWER_TAKEN,
    UCT_ANSWER_WRONG_PEER,
    UCT_ANSWER_UNABLE,
    UCT_ANSWER_NO_LINK /* to resume */
} uct_answer_t;

enum { UCT_VERDICT_USE = 'Y', UCT_VERDICT_DROP = 'N', UCT_PROOF = 'P' };

#define UCT_PROBE_MIN_DELAY (50 * UCS_NSEC_PER_USEC)
#define UCT_PROBE_MAX_DELAY (20 * UCS_NSEC_PER_MSEC)

static const uint8_t uct_hello_magic[] = {'W', 'E', 'F', 'T'};

static ucs_status_t uct_handshake_lose_race(uct_link_t *link)
{
    return uct_link_explain(link, UCS_ERR_BUSY, "the peer has another connection to this worker");
}

static ucs_status_t uct_handshake_send(uct_link_t *link, const void *bytes, size_t length,
                                       const int *fds, unsigned num_fds)
{
    ucs_status_t status = link->handshake.io->send(link, bytes, length, fds, num_fds);

    return (status == UCS_OK) ? UCS_OK
                              : uct_link_explain(link, status, "%s", ucs_sys_strerror(errno));
}

/* Reads no more than asked, for frames may follow the verdict. UCS_OK with a length of 0: later. */
static ucs_status_t uct_handshake_recv(uct_link_t *link, void *bytes, size_t *length_p, int *fds,
                                       unsigned *num_fds_p)
{
    ucs_status_t status = link->handshake.io->recv(link, bytes, length_p, fds, num_fds_p);

    switch (status) {
    case UCS_OK:
        return UCS_OK;
    case UCS_ERR_NO_MESSAGE:
        *length_p = 0;
        return UCS_OK;
    case UCS_ERR_CONNECTION_RESET:
        return uct_link_explain(link, status, "the connection was closed in mid-handshake");
    default:
        return uct_link_explain(link, status, "%s", ucs_sys_strerror(errno));
    }
}

static void uct_hello_begin(const uct_link_t *link, uct_answer_t answer, uint8_t *hello)
{
    memcpy(hello + UCT_HELLO_MAGIC, uct_hello_magic, sizeof(uct_hello_magic));
    ucs_store_le16(hello + UCT_HELLO_VERSION, UCT_WIRE_VERSION);
    hello[UCT_HELLO_ANSWER]    = answer;
    hello[UCT_HELLO_COMPONENT] = link->iface->component->wire_id;
    ucs_store_le16(hello + UCT_HELLO_LENGTH, UCT_HELLO_SIZE);
}

static size_t uct_hello_length(const uct_link_t *link)
{
    return ucs_load_le16(link->handshake.hello + UCT_HELLO_LENGTH);
}

/* Tells an unknown peer no more than why it is turned away: an identity is also a password. */
static ucs_status_t uct_handshake_refuse(uct_link_t *link, uct_answer_t answer, ucs_status_t status)
{
    uint8_t hello[UCT_HELLO_SIZE] = {0};

    uct_hello_begin(link, answer, hello);
    link->handshake.io->send(link, hello, sizeof(hello), NULL, 0);
    return status;
}

static ucs_status_t uct_handshake_send_hello(uct_link_t *link)
{
    uint8_t          hello[UCT_HELLO_SIZE] = {0};
    uct_hello_data_t hello_data            = {0};
    ucs_status_t     status;

    status = link->ops->pack_hello(link, &hello_data);
    if (status != UCS_OK) {
        return status;
    }

    uct_resume_pack_hello(link, hello_data.bytes);
    uct_hello_begin(link, UCT_ANSWER_WELCOME, hello);
    ucs_store_le64(hello + UCT_HELLO_FEATURES, link->handlers->features);
    uct_peer_pack(&link->iface->self, hello + UCT_HELLO_SENDER);
    memcpy(hello + UCT_HELLO_ADDRESSEE, link->peer.id.bytes, UCT_ID_SIZE);
    memcpy(hello + UCT_HELLO_CONN_ID, link->conn_id.bytes, UCT_ID_SIZE);
    memcpy(hello + UCT_HELLO_DATA, hello_data.bytes, UCT_HELLO_DATA_SIZE);
    return uct_handshake_send(link, hello, sizeof(hello), hello_data.fds, hello_data.num_fds);
}

static ucs_status_t uct_handshake_admit(uct_link_t *link)
{
    void *owner =
        (link->claim == NULL) ? link->handlers->admit(link->iface->handlers_arg, link) : NULL;

    if ((link->claim != NULL) ? !uct_resume_may_choose(link) : (owner == NULL)) {
        return uct_handshake_lose_race(link);
    }

    link->owner           = owner;
    link->handshake.state = UCT_HANDSHAKE_CHOSEN;
    return UCS_OK;
}

static ucs_status_t uct_handshake_refuse_byte(uct_link_t *link)
{
    return uct_link_explain(link, UCS_ERR_UNREACHABLE, "the peer spoke out of turn");
}

/* A connector gives up its other candidates once one has won. The hello of one of those may be read
 * only after the winner has retired, and to choose it then would lose what is sent on it. */
static ucs_status_t uct_handshake_check_connector(uct_link_t *link)
{
    size_t       length = 1;
    uint8_t      byte;
    ucs_status_t status = uct_handshake_recv(link, &byte, &length, NULL, NULL);

    return ((status != UCS_OK) || (length == 0)) ? status : uct_handshake_refuse_byte(link);
}

int uct_handshake_is_judge(const uct_link_t *link)
{
    return uct_id_is_none(&link->conn_id)
               ? (uct_id_compare(&link->iface->self.id, &link->peer.id) < 0)
               : link->handshake.is_connector;
}

static ucs_status_t uct_handshake_decide(uct_link_t *link)
{
    int is_judge =
        (link->claim != NULL) ? uct_resume_is_leader(link) : uct_handshake_is_judge(link);
    ucs_status_t status;
    uint8_t      verdict;

    if (!is_judge) {
        link->handshake.state = UCT_HANDSHAKE_AWAIT_VERDICT;
        return UCS_OK;
    }

    if (!link->handshake.is_connector &&
        ((status = uct_handshake_check_connector(link)) != UCS_OK)) {
        return status;
    }

    /* Should the peer be gone by now, the open link finds that out. */
    status  = uct_handshake_admit(link);
    verdict = (status == UCS_OK) ? UCT_VERDICT_USE : UCT_VERDICT_DROP;
    uct_handshake_send(link, &verdict, 1, NULL, 0);
    return status;
}

static ucs_status_t uct_handshake_probe(uct_link_t *link)
{
    uct_handshake_t *handshake = &link->handshake;
    ucs_status_t     status    = link->ops->probe(link);

    if (status == UCS_INPROGRESS) {
        handshake->probe_delay =
            ucs_min(2 * handshake->probe_delay + UCT_PROBE_MIN_DELAY, UCT_PROBE_MAX_DELAY);
        ucs_async_timer_start(&handshake->deadline, handshake->probe_delay);
        return UCS_OK;
    }

    if (status == UCS_OK) {
        status = uct_handshake_send(link, &(uint8_t){UCT_PROOF}, 1, NULL, 0);
    }
    return (status == UCS_OK) ? uct_handshake_decide(link) : status;
}

/* Both hellos have passed, though the tail of the peer's may still be unread. */
static ucs_status_t uct_handshake_prove(uct_link_t *link)
{
    if (link->handshake.received < uct_hello_length(link)) {
        link->handshake.state = UCT_HANDSHAKE_AWAIT_TAIL;
        return UCS_OK;
    }
    if (!(link->flags & UCT_LINK_CAN_PROBE)) {
        return uct_handshake_decide(link);
    }
    if (!link->handshake.is_connector) {
        link->handshake.state = UCT_HANDSHAKE_AWAIT_PROOF;
        return UCS_OK;
    }

    link->handshake.state = UCT_HANDSHAKE_PROBING;
    return uct_handshake_probe(link);
}

/* Checks as much of the hello as has arrived, so that garbage ends a connection at once. */
static ucs_status_t uct_hello_check_start(uct_link_t *link)
{
    const uct_handshake_t *handshake = &link->handshake;
    size_t                 length    = uct_hello_length(link);
    unsigned               version;

    if (memcmp(handshake->hello, uct_hello_magic,
               ucs_min((size_t)handshake->received, sizeof(uct_hello_magic))) != 0) {
        return uct_link_explain(link, UCS_ERR_UNREACHABLE, "what answers there is not Weft");
    }

    version = ucs_load_le16(handshake->hello + UCT_HELLO_VERSION);
    if ((handshake->received >= UCT_HELLO_ANSWER) && (version != UCT_WIRE_VERSION)) {
        uct_link_explain(link, UCS_ERR_UNREACHABLE,
                         "the peer speaks version %u of Weft's wire format, not %u; use one "
                         "release on both sides",
                         version, UCT_WIRE_VERSION);
        return uct_handshake_refuse(link, UCT_ANSWER_UNABLE, UCS_ERR_UNREACHABLE);
    }

    if ((handshake->received >= UCT_HELLO_FEATURES) &&
        ((length < UCT_HELLO_SIZE) || (length > UCT_HELLO_MAX))) {
        uct_link_explain(link, UCS_ERR_UNREACHABLE,
                         "the peer's hello has %zu bytes, and not %d to %d; use one release on "
                         "both sides",
                         length, UCT_HELLO_SIZE, UCT_HELLO_MAX);
        return uct_handshake_refuse(link, UCT_ANSWER_UNABLE, UCS_ERR_UNREACHABLE);
    }
    return UCS_OK;
}

/* Whether the hello is meant for this worker and, if the link expects someone, from them. */
static int uct_hello_fits(const uct_link_t *link, const uint8_t *hello)
{
    return (hello[UCT_HELLO_COMPONENT] == link->iface->component->wire_id) &&
           uct_secret_bytes_match(hello + UCT_HELLO_ADDRESSEE, link->iface->self.id.bytes,
                                  UCT_ID_SIZE) &&
           (uct_id_is_none(&link->peer.id) ||
            ((memcmp(hello + UCT_HELLO_SENDER, link->peer.id.bytes, UCT_ID_SIZE) == 0) &&
             (memcmp(hello + UCT_HELLO_CONN_ID, link->conn_id.bytes, UCT_ID_SIZE) == 0)));
}

static ucs_status_t uct_handshake_take_answer(uct_link_t *link, uct_hello_data_t *hello_data)
{
    const uint8_t *hello = link->handshake.hello;
    ucs_status_t   status;

    if (hello[UCT_HELLO_ANSWER] == UCT_ANSWER_TAKEN) {
        return uct_handshake_lose_race(link);
    }
    if ((hello[UCT_HELLO_ANSWER] == UCT_ANSWER_NO_LINK) && (link->claim != NULL)) {
        return uct_link_explain(link, UCS_ERR_NO_ELEM, "the peer no longer has the connection");
    }
    if (hello[UCT_HELLO_ANSWER] == UCT_ANSWER_UNABLE) {
        link->handshake.may_pass = (link->claim != NULL);
        return uct_link_explain(link, UCS_ERR_UNREACHABLE,
                                "the peer could not set up its end; with UCX_LOG_LEVEL=diag it "
                                "says why");
    }
    if ((hello[UCT_HELLO_ANSWER] != UCT_ANSWER_WELCOME) || !uct_hello_fits(link, hello)) {
        return uct_link_explain(link, UCS_ERR_UNREACHABLE, "a different worker listens there");
    }

    uct_peer_unpack(&link->peer, hello + UCT_HELLO_SENDER);
    status = uct_resume_unpack_hello(link, hello_data->bytes);
    if (status == UCS_OK) {
        status = link->ops->unpack_hello(link, hello_data);
    }
    return (status == UCS_OK) ? uct_handshake_prove(link) : status;
}

static ucs_status_t uct_handshake_answer(uct_link_t *link, uct_hello_data_t *hello_data)
{
    const uint8_t *hello = link->handshake.hello;
    ucs_status_t   status;

    if (!uct_hello_fits(link, hello)) {
        status = uct_link_explain(link, UCS_ERR_UNREACHABLE, "the hello was for another worker");
        return uct_handshake_refuse(link, UCT_ANSWER_WRONG_PEER, status);
    }

    uct_pending_accept_remove(&link->handshake.pending);
    uct_peer_unpack(&link->peer, hello + UCT_HELLO_SENDER);
    memcpy(link->conn_id.bytes, hello + UCT_HELLO_CONN_ID, UCT_ID_SIZE);
    status = uct_resume_unpack_hello(link, hello_data->bytes);
    if (status != UCS_OK) {
        return uct_handshake_refuse(
            link, (status == UCS_ERR_NO_ELEM) ? UCT_ANSWER_NO_LINK : UCT_ANSWER_UNABLE, status);
    }
    if ((link->claim == NULL) && link->handlers->is_taken(link->iface->handlers_arg, link)) {
        return uct_handshake_refuse(link, UCT_ANSWER_TAKEN, uct_handshake_lose_race(link));
    }

    status = link->ops->unpack_hello(link, hello_data);
    if (status != UCS_OK) {
        ucs_diag("refusing a %s connection from %s: %s", link->iface->component->name,
                 uct_peer_name(&link->peer).text, link->reason);
        return uct_handshake_refuse(link, UCT_ANSWER_UNABLE, status);
    }

    status = uct_handshake_send_hello(link);
    if (status == UCS_ERR_BUSY) {
        return uct_handshake_refuse(link, UCT_ANSWER_TAKEN, status); /* so that it tries again */
    }
    return (status == UCS_OK) ? uct_handshake_prove(link) : status;
}

static ucs_status_t uct_handshake_read_hello(uct_link_t *link)
{
    uct_handshake_t *handshake  = &link->handshake;
    size_t           length     = UCT_HELLO_SIZE - handshake->received;
    uct_hello_data_t hello_data = {0};
    int              fds[UCS_UNIX_MAX_FDS];
    unsigned         num_fds = 0;
    ucs_status_t     status;

    status =
        uct_handshake_recv(link, handshake->hello + handshake->received, &length, fds, &num_fds);
    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    handshake->received += length;
    status = uct_hello_check_start(link);
    if ((status == UCS_OK) && (handshake->received == UCT_HELLO_SIZE)) {
        link->features =
            link->handlers->features & ucs_load_le64(handshake->hello + UCT_HELLO_FEATURES);
        hello_data.num_fds = ucs_min(num_fds, (unsigned)UCT_HELLO_DATA_FDS);
        memcpy(hello_data.fds, fds, hello_data.num_fds * sizeof(*fds));
        memcpy(hello_data.bytes, handshake->hello + UCT_HELLO_DATA, UCT_HELLO_DATA_SIZE);
        status = handshake->is_connector ? uct_handshake_take_answer(link, &hello_data)
                                         : uct_handshake_answer(link, &hello_data);
    }

    while (num_fds > 0) {
        ucs_fd_close(&fds[--num_fds]);
    }
    return status;
}

/* On a socket that keeps the bounds of messages, the tail is a message of its own. */
static ucs_status_t uct_handshake_skip_tail(uct_link_t *link)
{
    uint8_t      tail[UCT_HELLO_MAX - UCT_HELLO_SIZE];
    size_t       length = uct_hello_length(link) - link->handshake.received;
    ucs_status_t status = uct_handshake_recv(link, tail, &length, NULL, NULL);

    if (status != UCS_OK) {
        return status;
    }

    link->handshake.received += length;
    return uct_handshake_prove(link);
}

/* Reads the verdict or the proof, each one byte. A connector that is probing expects neither, and
 * reads only to see the acceptor hang up. */
static ucs_status_t uct_handshake_read_byte(uct_link_t *link)
{
    size_t       length = 1;
    uint8_t      byte;
    ucs_status_t status = uct_handshake_recv(link, &byte, &length, NULL, NULL);

    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }
    if (link->handshake.state == UCT_HANDSHAKE_AWAIT_VERDICT) {
        return (byte == UCT_VERDICT_USE) ? uct_handshake_admit(link)
                                         : uct_handshake_lose_race(link);
    }
    return ((byte == UCT_PROOF) && !link->handshake.is_connector) ? uct_handshake_decide(link)
                                                                  : uct_handshake_refuse_byte(link);
}

static ucs_status_t uct_handshake_await(uct_link_t *link, int is_connected)
{
    const uct_handshake_io_t *io = link->handshake.io;

    return (io->await != NULL) ? io->await(link, is_connected) : UCS_OK;
}

static ucs_status_t uct_handshake_connected(uct_link_t *link)
{
    uct_handshake_t *handshake = &link->handshake;
    ucs_status_t     status    = uct_handshake_await(link, 1);

    if (status != UCS_OK) {
        return status;
    }

    ucs_async_timer_stop(&handshake->deadline);
    handshake->state = UCT_HANDSHAKE_AWAIT_HELLO;
    return handshake->is_connector ? uct_handshake_send_hello(link) : UCS_OK;
}

static ucs_status_t uct_handshake_finish_connect(uct_link_t *link)
{
    ucs_status_t status = link->handshake.io->check(link);

    if (status == UCS_INPROGRESS) {
        return UCS_OK;
    }
    return (status == UCS_OK) ? uct_handshake_connected(link) : status;
}

/* Every step ends here. The link may be gone afterwards. */
static void uct_handshake_conclude(uct_link_t *link, ucs_status_t status)
{
    /* The peer may have opened the link, and sent frames by a way that only the owner can clear. */
    int may_hold_frames = (link->flags & UCT_LINK_CAN_PROBE) &&
                          (link->handshake.state == UCT_HANDSHAKE_AWAIT_VERDICT);

    if ((status == UCS_OK) && (link->handshake.state != UCT_HANDSHAKE_CHOSEN)) {
        return;
    }

    uct_handshake_stop(link);
    if (status != UCS_OK) {
        ucs_debug("%s handshake with %s failed: %s", link->iface->component->name,
                  uct_peer_name(&link->peer).text, link->reason);
        link->handshake.state = UCT_HANDSHAKE_FAILED;
        link->status          = status;
        uct_resume_end(link);
        link->handshake.io->hang_up(link);
    } else if (link->claim != NULL) {
        uct_resume_take_over(link);
    } else {
        uct_resume_begin(link);
    }

    if (link->owner != NULL) {
        uct_worker_post(link->iface->worker, &link->task);
    } else if (may_hold_frames) {
        uct_link_close(link);
    } else {
        uct_link_destroy(link);
    }
}

/* An acceptor that gives the verdict sends it right behind its hello. */
int uct_handshake_is_in_doubt(const uct_link_t *link)
{
    const uct_handshake_t *handshake = &link->handshake;

    return (handshake->state == UCT_HANDSHAKE_AWAIT_VERDICT) ||
           ((handshake->state == UCT_HANDSHAKE_AWAIT_HELLO) && handshake->is_connector &&
            !uct_handshake_is_judge(link));
}

void uct_handshake_settle_doubt(uct_link_t *link, const uct_link_t *claim)
{
    ucs_status_t status = (claim == NULL) ? (link->status ?: UCS_ERR_CONNECTION_RESET) : UCS_OK;

    link->status = UCS_OK;
    if ((claim != NULL) && (link->handshake.state == UCT_HANDSHAKE_AWAIT_HELLO)) {
        link->peer     = claim->peer;
        link->features = claim->features;
        status         = link->ops->unpack_hello(link, &(uct_hello_data_t){0});
    }
    uct_handshake_conclude(link, (status == UCS_OK) ? uct_handshake_admit(link) : status);
}

/* Concludes a step that has read, unless a claim has to find out what a reset has taken. */
static void uct_handshake_conclude_read(uct_link_t *link, ucs_status_t status)
{
    if ((status != UCS_OK) && link->handshake.may_pass && uct_handshake_is_in_doubt(link) &&
        uct_resume_doubt_verdict(link)) {
        link->status = status; /* with its reason, in case the link was not chosen */
        uct_handshake_stop(link);
        link->handshake.io->hang_up(link);
    } else {
        uct_handshake_conclude(link, status);
    }
}

int uct_handshake_was_refused(const uct_link_t *link)
{
    return (link->status == UCS_ERR_UNREACHABLE) && !link->handshake.may_pass;
}

void uct_handshake_step(uct_link_t *link)
{
    switch (link->handshake.state) {
    case UCT_HANDSHAKE_CONNECTING:
        uct_handshake_conclude(link, uct_handshake_finish_connect(link));
        break;
    case UCT_HANDSHAKE_AWAIT_HELLO:
        uct_handshake_conclude_read(link, uct_handshake_read_hello(link));
        break;
    case UCT_HANDSHAKE_AWAIT_TAIL:
        uct_handshake_conclude(link, uct_handshake_skip_tail(link));
        break;
    case UCT_HANDSHAKE_PROBING:
    case UCT_HANDSHAKE_AWAIT_PROOF:
    case UCT_HANDSHAKE_AWAIT_VERDICT:
        uct_handshake_conclude_read(link, uct_handshake_read_byte(link));
        break;
    case UCT_HANDSHAKE_CHOSEN:
    case UCT_HANDSHAKE_FAILED:
        break;
    }
}

static void uct_handshake_expire(ucs_async_timer_t *timer)
{
    uct_link_t *link = ucs_container_of(timer, uct_link_t, handshake.deadline);

    if (link->handshake.state == UCT_HANDSHAKE_PROBING) {
        uct_handshake_conclude(link, uct_handshake_probe(link));
        return;
    }

    link->handshake.may_pass = 1;
    uct_handshake_conclude(link, uct_link_explain(link, UCS_ERR_TIMED_OUT,
                                                  "no answer in %g s; a firewall may be in the way",
                                                  ucs_time_to_sec(link->iface->connect_timeout)));
}

void uct_handshake_init(uct_link_t *link)
{
    uct_handshake_use_socket(link);
    ucs_async_timer_init(&link->handshake.deadline, link->iface->worker->async,
                         uct_handshake_expire);
}

void uct_handshake_start(uct_link_t *link, int is_connector, ucs_status_t status)
{
    uct_handshake_t *handshake = &link->handshake;

    handshake->is_connector = is_connector;
    if (status == UCS_OK) {
        status = uct_handshake_connected(link);
    } else if (status == UCS_INPROGRESS) {
        ucs_async_timer_start(&handshake->deadline, link->iface->connect_timeout);
        status = uct_handshake_await(link, 0);
    } else if (link->fd >= 0) {
        handshake->may_pass =
            (status == UCS_ERR_UNREACHABLE) && uct_socket_error_may_pass(link, errno);
    }
    uct_handshake_conclude(link, status);
}

void uct_handshake_skip(uct_link_t *link)
{
    link->features = link->handlers->features;
    uct_handshake_conclude(link, uct_handshake_admit(link));
}

static void uct_handshake_drop(uct_pending_accept_t *pending)
{
    uct_link_destroy(ucs_container_of(pending, uct_link_t, handshake.pending));
}

void uct_handshake_receive(uct_link_t *link, uct_acceptor_t *acceptor)
{
    uct_pending_accept_add(&link->handshake.pending, acceptor, uct_handshake_drop);
    uct_handshake_start(link, 0, UCS_OK);
}

int uct_handshake_is_stalled(const uct_link_t *link)
{
    const uct_handshake_t *handshake = &link->handshake;

    return (handshake->io->is_stalled != NULL) && (handshake->state <= UCT_HANDSHAKE_AWAIT_HELLO) &&
           handshake->io->is_stalled(link);
}

int uct_handshake_awaits_choice(const uct_link_iface_t *iface, const uct_id_t *peer_id,
                                const uct_id_t *conn_id)
{
    const uct_link_t *link;

    ucs_list_for_each (link, &iface->links, list) {
        if (((link->handshake.state == UCT_HANDSHAKE_AWAIT_TAIL) ||
             (link->handshake.state == UCT_HANDSHAKE_AWAIT_PROOF) ||
             (link->handshake.state == UCT_HANDSHAKE_AWAIT_VERDICT)) &&
            (link->state == UCT_LINK_CANDIDATE) && (uct_id_compare(&link->conn_id, conn_id) == 0) &&
            (!uct_id_is_none(conn_id) || (uct_id_compare(&link->peer.id, peer_id) == 0))) {
            return 1;
        }
    }
    return 0;
}

void uct_handshake_stop(uct_link_t *link)
{
    ucs_async_watch_stop(&link->handshake.watch);
    ucs_async_timer_stop(&link->handshake.deadline);
    uct_pending_accept_remove(&link->handshake.pending);
}

int uct_hello_is_start(const uint8_t *bytes, size_t length)
{
    return memcmp(bytes, uct_hello_magic, ucs_min(length, sizeof(uct_hello_magic))) == 0;
}

uct_id_t uct_hello_addressee(const uint8_t hello[UCT_HELLO_SIZE])
{
    uct_id_t id;

    memcpy(id.bytes, hello + UCT_HELLO_ADDRESSEE, UCT_ID_SIZE);
    return id;
}

void uct_hello_turn_away(int fd)
{
    uint8_t hello[UCT_HELLO_MAX] = {0};

    /* To close with unread input would send a reset, which may destroy the answer. The answer has
     * the magic and the component of the hello. */
    recv(fd, hello, sizeof(hello), MSG_DONTWAIT);
    memset(hello + UCT_HELLO_LENGTH, 0, UCT_HELLO_SIZE - UCT_HELLO_LENGTH);
    ucs_store_le16(hello + UCT_HELLO_VERSION, UCT_WIRE_VERSION);
    hello[UCT_HELLO_ANSWER] = UCT_ANSWER_WRONG_PEER;
    ucs_store_le16(hello + UCT_HELLO_LENGTH, UCT_HELLO_SIZE);
    send(fd, hello, UCT_HELLO_SIZE, MSG_DONTWAIT | MSG_NOSIGNAL);
    ucs_fd_close(&fd);
}
