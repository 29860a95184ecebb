/* A send completes before its answer is delivered, even if the service thread sends it, and the
 * answer arrives, within one progress call of the sender's. */
#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(_condition) \
    ((_condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #_condition), exit(1)))

enum { QUESTION, NUDGE, ANSWER, KINDS, MAX_SECONDS = 30 };

static ucp_worker_h asker, answerer;
static ucp_ep_h     there, back;
static unsigned     sent[KINDS], arrived[KINDS];
static void        *held;

static void *send_one(ucp_ep_h ep, unsigned kind)
{
    static const char         data[4000];
    const ucp_request_param_t plain = {0};
    void *request = ucp_am_send_nbx(ep, kind, NULL, 0, data, sizeof(data), &plain);

    CHECK(!UCS_PTR_IS_ERR(request));
    ++sent[kind];
    return request;
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    unsigned kind = (uintptr_t)arg;

    ++arrived[kind];
    if (kind == NUDGE) {
        /* The asker stays in this call while the other side reads every question, and answers. */
        while (arrived[QUESTION] < sent[QUESTION]) {
            ucp_worker_progress(answerer);
        }
        CHECK(send_one(back, ANSWER) == NULL);
    } else if (kind == ANSWER) {
        CHECK(ucp_request_check_status(held) == UCS_OK);
    }
    return UCS_OK;
}

static ucp_worker_h open_worker(ucp_context_h context)
{
    ucp_worker_h worker;

    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    for (uintptr_t kind = 0; kind < KINDS; ++kind) {
        const ucp_am_handler_param_t param = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                            UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                            UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                              .id  = kind,
                                              .cb  = on_message,
                                              .arg = (void *)kind};

        CHECK(ucp_worker_set_am_recv_handler(worker, &param) == UCS_OK);
    }
    return worker;
}

static ucp_ep_h connect_to(ucp_worker_h from, ucp_worker_h to)
{
    ucp_worker_attr_t attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t   params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_ep_h          ep;

    CHECK(ucp_worker_query(to, &attr) == UCS_OK);
    params.address = attr.address;
    CHECK(ucp_ep_create(from, &params, &ep) == UCS_OK);
    send_one(ep, QUESTION);
    while (arrived[QUESTION] < sent[QUESTION]) {
        ucp_worker_progress(from);
        ucp_worker_progress(to);
    }
    return ep;
}

int main(void)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_AM};
    ucp_context_h      context;

    alarm(MAX_SECONDS);
    CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    asker    = open_worker(context);
    answerer = open_worker(context);
    there    = connect_to(asker, answerer);
    back     = connect_to(answerer, asker);

    CHECK(send_one(back, NUDGE) == NULL);
    while ((held = send_one(there, QUESTION)) == NULL) {
    }
    while (arrived[ANSWER] == 0) {
        ucp_worker_progress(asker);
    }
    return 0;
}
