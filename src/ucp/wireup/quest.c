/* A request with a ticket makes the server act, so such attempts go one by one. Look-ups are raced,
 * so that a dead address costs little. */
#include "quest.h"

#include <ucs/sys/fd.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>

#define UCP_QUEST_STAGGER (50 * UCS_NSEC_PER_MSEC)

typedef struct {
    ucp_quest_t            *quest;
    const ucp_transport_t  *manager;
    struct sockaddr_storage remote;
    uct_ep_h                cm_ep;  /* or NULL */
    ucs_status_t            status; /* UCS_INPROGRESS from its start until its outcome */
    const char             *fault;  /* what is wrong with an answer; or NULL */
} ucp_attempt_t;

/* Once started, under the async lock. */
struct ucp_quest {
    ucp_session_t          *session;
    uct_id_t                server_id;
    int                     is_race;
    uct_ep_disconnect_cb_t  on_disconnect;
    struct sockaddr_storage local_bytes;
    ucs_sock_addr_t         local; /* its address is NULL if there is none */
    ucp_conn_header_t       card;  /* its note is not kept */
    uint8_t                 card_bytes[UCT_CM_PRIVATE_DATA_MAX];
    size_t                  card_length;
    ucp_answer_t           *answer;
    ucs_time_t              next_start;
    unsigned                count, num_started;
    ucp_attempt_t           attempts[];
};

void ucp_answer_free(ucp_answer_t *answer)
{
    if (answer != NULL) {
        if (answer->cm_ep != NULL) {
            uct_ep_destroy(answer->cm_ep);
        }
        ucs_fd_close(&answer->fd);
        free(answer);
    }
}

static ucs_status_t ucp_attempt_read_reply(ucp_attempt_t *attempt, ucp_answer_t *answer,
                                           const uct_cm_remote_data_t *data)
{
    const uct_id_t *wanted = &attempt->quest->server_id;
    ucs_status_t    status;

    if (data->conn_priv_data_length > 0) {
        memcpy(answer->bytes, data->conn_priv_data, data->conn_priv_data_length);
    }

    status = ucp_reply_unpack(&answer->reply, &attempt->quest->card, answer->bytes,
                              data->conn_priv_data_length);
    if (status != UCS_OK) {
        attempt->fault = (status == UCP_ERR_DENIED)
                             ? "access is denied, as a different endpoint listens there or its "
                               "auth_key differs; use the name that its fi_getname() gives, and "
                               "the same auth_key on both sides"
                             : "what listens there is not UCP, or not of this release";
        return status;
    }
    if (attempt->quest->is_race &&
        ((answer->reply.flags & UCP_REPLY_REFUSES) ||
         (!uct_id_is_none(wanted) && (uct_id_compare(wanted, &answer->reply.peer.id) != 0)))) {
        attempt->fault = "a different endpoint listens there";
        return UCS_ERR_UNREACHABLE;
    }
    return UCS_OK;
}

static ucs_status_t ucp_attempt_take_answer(ucp_attempt_t              *attempt,
                                            const uct_cm_remote_data_t *data)
{
    ucp_answer_t *answer = malloc(sizeof(*answer));
    ucs_status_t  status =
        (answer != NULL) ? ucp_attempt_read_reply(attempt, answer, data) : UCS_ERR_NO_MEMORY;

    if (status != UCS_OK) {
        free(answer);
        return status;
    }

    answer->manager = attempt->manager;
    answer->cm_ep   = NULL;
    answer->fd      = -1;
    uct_cm_ep_addresses(attempt->cm_ep, &answer->local, &answer->remote);
    if (ucp_manager_has_socket(attempt->manager)) {
        answer->fd = uct_cm_ep_release_socket(attempt->cm_ep);
    } else if (!attempt->quest->is_race && !(answer->reply.flags & UCP_REPLY_REFUSES)) {
        /* From here on its events are the session's. */
        uct_cm_client_ep_conn_notify(attempt->cm_ep);
        ucs_derived_of(attempt->cm_ep, uct_cm_ep_t)->user.data = attempt->quest->session;
        ucs_derived_of(attempt->cm_ep, uct_cm_ep_t)->user.disconnect =
            attempt->quest->on_disconnect;
        answer->cm_ep  = attempt->cm_ep;
        attempt->cm_ep = NULL;
    }
    attempt->quest->answer = answer;
    return UCS_OK;
}

static void ucp_attempt_on_outcome(uct_ep_h cm_ep, void *arg,
                                   const uct_cm_ep_client_connect_args_t *args)
{
    ucp_attempt_t *attempt = arg;

    attempt->status = args->status;
    if ((args->status == UCS_OK) && (attempt->quest->answer == NULL)) {
        attempt->status = ucp_attempt_take_answer(attempt, args->remote_data);
    }
    ucp_session_schedule(attempt->quest->session);
}

static void ucp_attempt_start(ucp_attempt_t *attempt)
{
    const ucp_quest_t    *quest  = attempt->quest;
    const ucs_sock_addr_t remote = {(struct sockaddr *)&attempt->remote, sizeof(attempt->remote)};
    uct_ep_params_t       params = {
              .field_mask = UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                            UCT_EP_PARAM_FIELD_SOCKADDR | UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS |
                            UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT | UCT_EP_PARAM_FIELD_PRIV_DATA |
                            UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH |
                            ((quest->local.addr != NULL) ? UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR : 0),
              .user_data           = attempt,
              .sockaddr            = &remote,
              .local_sockaddr      = &quest->local,
              .sockaddr_cb_flags   = UCT_CB_FLAG_ASYNC,
              .sockaddr_cb_client  = ucp_attempt_on_outcome,
              .private_data        = quest->card_bytes,
              .private_data_length = quest->card_length};
    ucs_status_t status = ucp_manager_get(quest->session->worker, attempt->manager, &params.cm);

    if (status == UCS_OK) {
        status = uct_ep_create(&params, &attempt->cm_ep);
    }
    attempt->status = (status == UCS_OK) ? UCS_INPROGRESS : status;
    attempt->cm_ep  = (status == UCS_OK) ? attempt->cm_ep : NULL;
}

/* Whether no other manager would do better: a server has seen the request, or it is at fault. */
static int ucp_attempt_is_final(const ucp_attempt_t *attempt)
{
    return (attempt->status == UCS_ERR_REJECTED) || (attempt->status == UCS_ERR_CONNECTION_RESET) ||
           (attempt->status == UCS_ERR_INVALID_PARAM) || (attempt->status == UCP_ERR_DENIED);
}

/* A denial came from a server, and so says more than an address that led nowhere. */
static ucs_status_t ucp_quest_failure(const ucp_quest_t *quest)
{
    for (unsigned i = 0; i < quest->count; ++i) {
        if (quest->attempts[i].status == UCP_ERR_DENIED) {
            return UCP_ERR_DENIED;
        }
    }
    return quest->attempts[0].status;
}

/* Starts what is due. Returns UCS_INPROGRESS, or the quest's failure. */
static ucs_status_t ucp_quest_step(ucp_quest_t *quest)
{
    ucs_time_t now     = ucs_time_now();
    int        is_busy = 0;

    for (unsigned i = 0; i < quest->count; ++i) {
        ucp_attempt_t *attempt = &quest->attempts[i];

        if (i == quest->num_started) {
            if (is_busy && (!quest->is_race || (now < quest->next_start))) {
                break;
            }
            ucp_attempt_start(attempt);
            quest->next_start = now + UCP_QUEST_STAGGER;
            ++quest->num_started;
        }
        if (!quest->is_race && ucp_attempt_is_final(attempt)) {
            return attempt->status;
        }
        is_busy |= (attempt->status == UCS_INPROGRESS);
    }

    if (quest->is_race && (quest->num_started < quest->count)) {
        ucp_session_wake_in(quest->session, UCP_WAKE_CONNECT, quest->next_start - now);
    }
    return is_busy ? UCS_INPROGRESS : ucp_quest_failure(quest);
}

static void ucp_quest_explain(const ucp_quest_t *quest, ucs_string_buffer_t *reasons)
{
    for (const ucp_attempt_t *attempt = quest->attempts;
         attempt < quest->attempts + quest->num_started; ++attempt) {
        char address[UCS_SOCKADDR_STRING_LEN];

        ucs_string_buffer_appendf(reasons, (quest->num_started > 1) ? "\n  " : " ");
        if ((attempt->fault == NULL) && (attempt->cm_ep != NULL) &&
            (*uct_cm_ep_reason(attempt->cm_ep) != '\0')) {
            ucs_string_buffer_appendf(reasons, "%s", uct_cm_ep_reason(attempt->cm_ep));
            continue;
        }
        ucs_string_buffer_appendf(
            reasons, "%s connection to %s: %s", attempt->manager->component->cm_class->name,
            ucs_sockaddr_str((const struct sockaddr *)&attempt->remote, address, sizeof(address)),
            (attempt->fault != NULL) ? attempt->fault : ucs_status_string(attempt->status));
    }
}

ucs_status_t ucp_quest_advance(ucp_quest_t *quest, ucp_answer_t **answer_p,
                               ucs_string_buffer_t *reasons)
{
    ucs_async_context_t *async = quest->session->worker->uct->async;
    ucs_status_t         status;

    ucs_async_lock(async);
    *answer_p     = quest->answer;
    status        = (quest->answer != NULL) ? UCS_OK : ucp_quest_step(quest);
    quest->answer = NULL;
    if (UCS_STATUS_IS_ERR(status)) {
        ucp_quest_explain(quest, reasons);
    }
    ucs_async_unlock(async);
    return status;
}

void ucp_quest_free(ucp_quest_t *quest)
{
    ucs_async_context_t *async = quest->session->worker->uct->async;

    ucs_async_lock(async);
    for (unsigned i = 0; i < quest->num_started; ++i) {
        if (quest->attempts[i].cm_ep != NULL) {
            uct_ep_destroy(quest->attempts[i].cm_ep);
        }
    }
    ucp_answer_free(quest->answer);
    ucs_async_unlock(async);
    free(quest);
}

/* Leaves out the managers that cannot carry the card, unless that is all of them. */
static void ucp_quest_plan(ucp_quest_t *quest, const ucp_quest_params_t *params,
                           const ucp_transport_t *const *managers, unsigned num_managers)
{
    for (unsigned i = 0; i < num_managers; ++i) {
        if ((managers[i]->component->cm_class->max_private_data < quest->card_length) &&
            ((quest->count > 0) || (i + 1 < num_managers))) {
            continue;
        }
        for (unsigned j = 0; j < params->num_remotes; ++j) {
            quest->attempts[quest->count++] = (ucp_attempt_t){
                .quest = quest, .manager = managers[i], .remote = params->remotes[j]};
        }
    }
}

static int ucp_quest_needs_fallback(const ucp_worker_t           *worker,
                                    const ucp_transport_t *const *managers, unsigned num_managers)
{
    const ucp_resources_t *resources = worker->resources;

    for (unsigned i = 0; i < num_managers; ++i) {
        if (managers[i]->is_enabled && ucp_manager_has_socket(managers[i])) {
            return 0;
        }
    }
    for (unsigned i = 0; i < resources->count; ++i) {
        if (resources->list[i].transport->component->cm_class != NULL) {
            return 1;
        }
    }
    return 0;
}

ucs_status_t ucp_quest_start(ucp_session_t *session, const ucp_quest_params_t *params,
                             ucp_quest_t **quest_p)
{
    const ucp_transport_t *managers[UCP_MAX_TRANSPORTS];
    unsigned               num_managers = ucp_manager_list(session->worker, managers);
    size_t                 max_count    = (size_t)num_managers * params->num_remotes;
    ucp_quest_t           *quest;
    ucs_status_t           status;

    if (num_managers == 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    quest = calloc(1, sizeof(*quest) + max_count * sizeof(ucp_attempt_t));
    if (quest == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    quest->session             = session;
    quest->server_id           = params->server_id;
    quest->is_race             = uct_id_is_none(&params->card->conn_id);
    quest->on_disconnect       = params->on_disconnect;
    quest->card                = *params->card;
    quest->card.needs_fallback = ucp_quest_needs_fallback(session->worker, managers, num_managers);
    quest->card_length         = ucp_card_pack(&quest->card, quest->card_bytes);
    quest->card.priv_data      = (ucp_priv_data_t){0};
    if (params->local != NULL) {
        ucp_sockaddr_copy(&quest->local_bytes, params->local);
        quest->local =
            (ucs_sock_addr_t){(struct sockaddr *)&quest->local_bytes, sizeof(quest->local_bytes)};
    }
    ucp_quest_plan(quest, params, managers, num_managers);

    ucs_async_lock(session->worker->uct->async);
    status = ucp_quest_step(quest);
    ucs_async_unlock(session->worker->uct->async);
    if (status != UCS_INPROGRESS) {
        ucp_quest_free(quest);
        return status;
    }

    *quest_p = quest;
    return UCS_OK;
}
