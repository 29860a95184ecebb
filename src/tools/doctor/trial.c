/* Tries one path with a fresh worker on each side. The caller sends a short and then a long
 * synchronous message, whose acknowledgements show the way back.
 * With no transport named, the two have a job's settings, and the caller then keeps sending for a
 * moment, to see which lanes open.
 *
 *   answerer: its address, or its outcome if it could not open
 *   caller:   its outcome
 *   answerer: the final outcome, having checked the data
 */

#include "doctor.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/time/time.h>

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    DOCTOR_LONG_SIZE    = 1 << 20,
    DOCTOR_MAX_ADDRESS  = 65536, /* all that its length can say, as UCP takes it without one */
    DOCTOR_IDLE_USEC    = 100,
    DOCTOR_STREAM_SIZE  = 8 << 20, /* long enough to be striped */
    DOCTOR_STREAM_TAG   = DOCTOR_STEP_DONE,
    DOCTOR_STREAM_COUNT = 24 /* messages: enough for the sender to try further lanes */
};

typedef struct {
    const doctor_talk_t *talk;
    ucp_context_h        context;
    ucp_worker_h         worker;
    uint8_t             *data;   /* DOCTOR_LONG_SIZE bytes */
    uint8_t             *stream; /* DOCTOR_STREAM_SIZE bytes, in a trial of lanes; or NULL */
    doctor_outcome_t     outcome;
} doctor_trial_t;

static uint8_t doctor_pattern(size_t offset)
{
    return offset % 251;
}

/* Returns whether the step has passed; if not, the outcome says why. */
static int doctor_trial_check(doctor_trial_t *trial, ucs_status_t status)
{
    char *cause;

    if (status == UCS_OK) {
        return 1;
    }

    cause = doctor_log_explain(ucs_status_string(status));
    ucs_strncpy_safe(trial->outcome.detail, cause, sizeof(trial->outcome.detail));
    free(cause);
    return 0;
}

/* Whether direct copy is allowed is part of UCX_TLS, so a transport that has it keeps the user's
 * list. Such a transport is preferred to others, and with the network left out nothing hides it. */
static int doctor_trial_open(doctor_trial_t *trial, const uct_component_t *component,
                             const char *device)
{
    const ucp_worker_params_t params = {0};
    char                      timeout[16];
    const char               *changes[] = {
                      "*CONNECT_TIMEOUT", timeout, "*DRAIN_TIMEOUT", timeout, NULL, NULL, NULL, device, NULL};

    snprintf(timeout, sizeof(timeout), "%ds", trial->talk->timeout);
    if (component == NULL) {
        trial->stream = tool_alloc(DOCTOR_STREAM_SIZE);
    } else if ((component->dev_type == UCT_DEVICE_TYPE_NET) || (component->direct_names == NULL)) {
        changes[4] = "TLS";
        changes[5] = component->name;
        changes[6] = ((component->dev_type == UCT_DEVICE_TYPE_NET) && (device != NULL))
                         ? "NET_DEVICES"
                         : NULL;
    } else {
        changes[4] = "NET_DEVICES";
        changes[5] = "";
    }

    trial->data = tool_alloc(DOCTOR_LONG_SIZE);
    json_decref(doctor_log_take());
    if (!doctor_trial_check(trial, doctor_context_open(changes, &trial->context))) {
        return 0;
    }

    json_decref(doctor_log_take()); /* the check of the settings has said all that */
    return doctor_trial_check(trial, ucp_worker_create(trial->context, &params, &trial->worker));
}

static doctor_outcome_t doctor_trial_close(doctor_trial_t *trial)
{
    if (trial->worker != NULL) {
        ucp_worker_destroy(trial->worker);
    }
    if (trial->context != NULL) {
        ucp_cleanup(trial->context);
    }
    free(trial->stream);
    free(trial->data);
    return trial->outcome;
}

static void doctor_trial_progress(const doctor_trial_t *trial)
{
    if (ucp_worker_progress(trial->worker) == 0) {
        usleep(DOCTOR_IDLE_USEC);
    }
}

/* Leaves time for the library's own timeouts, whose messages say more. */
static ucs_status_t doctor_trial_wait(const doctor_trial_t *trial, ucs_status_ptr_t request)
{
    ucs_time_t   deadline = ucs_time_now() + ucs_time_from_sec((2 * trial->talk->timeout) + 2);
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    while (((status = ucp_request_check_status(request)) == UCS_INPROGRESS) &&
           (ucs_time_now() < deadline)) {
        doctor_trial_progress(trial);
    }
    ucp_request_free(request);
    return (status == UCS_INPROGRESS) ? UCS_ERR_TIMED_OUT : status;
}

/* Takes the next message of a stream, if one has been announced. */
static void doctor_trial_take_stream(const doctor_trial_t *trial)
{
    const ucp_request_param_t plain = {0};
    ucp_tag_recv_info_t       info;
    ucp_tag_message_h message = ucp_tag_probe_nb(trial->worker, DOCTOR_STREAM_TAG, -1, 1, &info);

    if (message != NULL) {
        doctor_trial_wait(trial, ucp_tag_msg_recv_nbx(trial->worker, trial->stream,
                                                      DOCTOR_STREAM_SIZE, message, &plain));
    }
}

/* Keeps the worker going until the other side speaks. */
static json_t *doctor_trial_listen(const doctor_trial_t *trial)
{
    ucs_time_t    deadline = ucs_time_now() + ucs_time_from_sec(doctor_talk_patience(trial->talk));
    struct pollfd socket   = {.fd = trial->talk->fd, .events = POLLIN};

    while ((trial->worker != NULL) && (poll(&socket, 1, 0) == 0) && (ucs_time_now() < deadline)) {
        doctor_trial_progress(trial);
        if (trial->stream != NULL) {
            doctor_trial_take_stream(trial);
        }
    }
    return doctor_talk_receive(trial->talk);
}

static void doctor_trial_tell(const doctor_trial_t *trial)
{
    doctor_talk_send(trial->talk, json_pack("{si so}", "step", trial->outcome.step, "detail",
                                            doctor_text(trial->outcome.detail)));
}

static void doctor_trial_learn(doctor_trial_t *trial, json_t *message)
{
    const char *detail = "";
    int         step   = -1;

    json_unpack(message, "{si ss}", "step", &step, "detail", &detail);
    doctor_talk_require(trial->talk, (step >= DOCTOR_STEP_OPEN) && (step <= DOCTOR_STEP_DONE));
    trial->outcome.step = step;
    ucs_strncpy_safe(trial->outcome.detail, detail, sizeof(trial->outcome.detail));
    json_decref(message);
}

/* The answerer. */

static int doctor_trial_send_address(doctor_trial_t *trial)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    json_t           *bytes;

    if (!doctor_trial_check(trial, ucp_worker_query(trial->worker, &attr))) {
        return 0;
    }

    bytes = json_array();
    for (size_t i = 0; i < attr.address_length; ++i) {
        json_array_append_new(bytes, json_integer(((const uint8_t *)attr.address)[i]));
    }
    ucp_worker_release_address(trial->worker, attr.address);
    doctor_talk_send(trial->talk, json_pack("{so}", "address", bytes));
    return 1;
}

static void doctor_trial_verify(doctor_trial_t *trial, ucs_status_ptr_t receive)
{
    if (!doctor_trial_check(trial, doctor_trial_wait(trial, receive))) {
        trial->outcome.step = DOCTOR_STEP_LONG;
        return;
    }

    for (size_t i = 0; i < DOCTOR_LONG_SIZE; ++i) {
        if (trial->data[i] != doctor_pattern(i)) {
            trial->outcome.step = DOCTOR_STEP_LONG;
            snprintf(trial->outcome.detail, sizeof(trial->outcome.detail),
                     "byte %zu arrived changed", i);
            return;
        }
    }
}

/* The caller often sees only the effect of what went wrong on this side. */
static void doctor_trial_add_account(doctor_trial_t *trial)
{
    char  *account = doctor_log_explain("");
    size_t length  = strlen(trial->outcome.detail);

    if (*account != '\0') {
        ucs_snprintf_safe(trial->outcome.detail + length, sizeof(trial->outcome.detail) - length,
                          "; on the answering side, %s", account);
    }
    free(account);
}

static void doctor_trial_serve(doctor_trial_t *trial)
{
    const ucp_request_param_t plain = {0};
    ucs_status_ptr_t          first, second;

    first  = ucp_tag_recv_nbx(trial->worker, NULL, 0, DOCTOR_STEP_SHORT, -1, &plain);
    second = ucp_tag_recv_nbx(trial->worker, trial->data, DOCTOR_LONG_SIZE, DOCTOR_STEP_LONG, -1,
                              &plain);
    if (UCS_PTR_IS_PTR(first)) {
        ucp_request_free(first);
    }

    doctor_trial_learn(trial, doctor_trial_listen(trial));
    if (trial->outcome.step == DOCTOR_STEP_DONE) {
        doctor_trial_verify(trial, second);
        return;
    }

    doctor_trial_add_account(trial);
    if (UCS_PTR_IS_PTR(second)) {
        ucp_request_free(second);
    }
}

doctor_outcome_t doctor_trial_answer(const doctor_talk_t *talk, const uct_component_t *component,
                                     const char *device)
{
    doctor_trial_t trial = {.talk = talk};

    if (doctor_trial_open(&trial, component, device) && doctor_trial_send_address(&trial)) {
        doctor_trial_serve(&trial);
    }
    doctor_trial_tell(&trial);
    return doctor_trial_close(&trial);
}

/* The caller. */

static void doctor_trial_ignore_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
}

static ucs_status_t doctor_trial_connect(const doctor_trial_t *trial, const json_t *bytes,
                                         ucp_ep_h *ep_p)
{
    uint8_t        *address = tool_alloc(DOCTOR_MAX_ADDRESS);
    ucp_ep_params_t params  = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .address        = (ucp_address_t *)address,
                               .err_mode       = UCP_ERR_HANDLING_MODE_PEER,
                               .err_handler.cb = doctor_trial_ignore_error};
    ucs_status_t    status;

    for (size_t i = 0; (i < json_array_size(bytes)) && (i < DOCTOR_MAX_ADDRESS); ++i) {
        address[i] = json_integer_value(json_array_get(bytes, i));
    }
    status = ucp_ep_create(trial->worker, &params, ep_p);
    free(address);
    return status;
}

static int doctor_trial_send(doctor_trial_t *trial, ucp_ep_h ep, doctor_step_t step, size_t length)
{
    const ucp_request_param_t plain = {0};

    trial->outcome.step = step;
    return doctor_trial_check(
        trial,
        doctor_trial_wait(trial, ucp_tag_send_sync_nbx(ep, trial->data, length, step, &plain)));
}

/* The caller frees the result. */
static char *doctor_trial_describe(ucp_ep_h ep)
{
    enum { DOCTOR_TEXT_MAX = 8192 };
    char *text   = tool_alloc(DOCTOR_TEXT_MAX);
    FILE *stream = fmemopen(text, DOCTOR_TEXT_MAX - 1, "w");

    if (stream != NULL) {
        ucp_ep_print_info(ep, stream);
        fclose(stream);
    }
    return text;
}

/* Keeps what the endpoint says of how long messages move. */
static void doctor_trial_note_method(doctor_trial_t *trial, ucp_ep_h ep)
{
    char       *text = doctor_trial_describe(ep);
    const char *line = strstr(text, "rendezvous:");

    if (line != NULL) {
        sscanf(line, "%*[^,], %1000[^\n]", trial->outcome.detail);
    }
    free(text);
}

/* The library works round some faults, such as a wrong MTU, and only warns. */
static void doctor_trial_note_warnings(doctor_trial_t *trial)
{
    char *warnings = doctor_log_warnings();

    ucs_strncpy_safe(trial->outcome.detail, warnings, sizeof(trial->outcome.detail));
    free(warnings);
}

/* Sends long messages for a moment, and keeps what the endpoint then says of its lanes. */
static void doctor_trial_note_lanes(doctor_trial_t *trial, ucp_ep_h ep)
{
    static const char         mark[] = "lane: ";
    const ucp_request_param_t plain  = {0};
    ucs_time_t                end    = ucs_time_now() + ucs_time_from_sec(trial->talk->timeout);
    ucs_status_t              status = UCS_OK;
    char                     *text;
    UCS_STRING_BUFFER_FIXED(lanes, trial->outcome.detail, sizeof(trial->outcome.detail));

    for (int i = 0; (i < DOCTOR_STREAM_COUNT) && (status == UCS_OK) && (ucs_time_now() < end);
         ++i) {
        status =
            doctor_trial_wait(trial, ucp_tag_send_sync_nbx(ep, trial->stream, DOCTOR_STREAM_SIZE,
                                                           DOCTOR_STREAM_TAG, &plain));
    }

    /* A slow link may not finish a message in time, which is no fault. */
    if ((status != UCS_ERR_TIMED_OUT) && !doctor_trial_check(trial, status)) {
        trial->outcome.step = DOCTOR_STEP_LONG;
        return;
    }

    text = doctor_trial_describe(ep);
    for (const char *line = text; (line = strstr(line, mark)) != NULL;) {
        line += strlen(mark);
        ucs_string_buffer_appendf(&lanes, "%slane %.*s",
                                  (ucs_string_buffer_length(&lanes) > 0) ? "; " : "",
                                  (int)strcspn(line, "\n"), line);
    }
    free(text);
}

static void doctor_trial_exercise(doctor_trial_t *trial, const uct_component_t *component,
                                  const json_t *address)
{
    ucp_ep_h ep;

    for (size_t i = 0; i < DOCTOR_LONG_SIZE; ++i) {
        trial->data[i] = doctor_pattern(i);
    }

    trial->outcome.step = DOCTOR_STEP_SHORT;
    if (doctor_trial_check(trial, doctor_trial_connect(trial, address, &ep)) &&
        doctor_trial_send(trial, ep, DOCTOR_STEP_SHORT, 0) &&
        doctor_trial_send(trial, ep, DOCTOR_STEP_LONG, DOCTOR_LONG_SIZE)) {
        trial->outcome.step = DOCTOR_STEP_DONE;
        if (component == NULL) {
            doctor_trial_note_lanes(trial, ep);
        } else if (component->dev_type == UCT_DEVICE_TYPE_NET) {
            doctor_trial_note_warnings(trial);
        } else {
            doctor_trial_note_method(trial, ep);
        }
    }
}

doctor_outcome_t doctor_trial_call(const doctor_talk_t *talk, const uct_component_t *component)
{
    doctor_trial_t trial   = {.talk = talk};
    json_t        *message = doctor_talk_receive(talk);

    if (json_is_array(json_object_get(message, "address"))) {
        if (doctor_trial_open(&trial, component, NULL)) {
            doctor_trial_exercise(&trial, component, json_object_get(message, "address"));
        }
        json_decref(message);
        doctor_trial_tell(&trial);
        message = doctor_trial_listen(&trial);
    }
    doctor_trial_learn(&trial, message);
    return doctor_trial_close(&trial);
}
