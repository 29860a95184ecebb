/* Opens the library, and keeps what it logs: its own messages are the best account of a cause. The
 * service thread logs too, hence the lock. */

#include "doctor.h"

#include <ucs/config/global_opts.h>

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t doctor_log_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t         *doctor_log;
static int             doctor_log_is_wanted; /* the user has asked for more than warnings */

static ucs_log_func_rc_t doctor_log_keep(const char *file, unsigned line, const char *function,
                                         ucs_log_level_t                   level,
                                         const ucs_log_component_config_t *component,
                                         const char *format, va_list args)
{
    char        message[4096];
    const char *list;

    /* Where a message has further lines, they hold its causes, and the first only leads to them. */
    vsnprintf(message, sizeof(message), format, args);
    list = strchr(ucs_strtrim(message), '\n');

    pthread_mutex_lock(&doctor_log_lock);
    json_array_append_new(
        doctor_log,
        json_pack("[io]", level, doctor_text(list ? (list + strspn(list, "\n ")) : message)));
    pthread_mutex_unlock(&doctor_log_lock);
    return doctor_log_is_wanted ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

void doctor_log_capture(void)
{
    doctor_log           = json_array();
    doctor_log_is_wanted = (ucs_log_get_level() > UCS_LOG_LEVEL_WARN);
    ucs_log_push_handler(doctor_log_keep);
    if (ucs_log_get_level() < UCS_LOG_LEVEL_INFO) {
        ucs_global_opts_set_value("LOG_LEVEL", "info");
    }

    /* These would mix with the report, or count what the user did not run. */
    ucs_global_opts_set_value("STATS_DEST", "");
}

json_t *doctor_log_take(void)
{
    json_t *messages;

    pthread_mutex_lock(&doctor_log_lock);
    messages   = doctor_log;
    doctor_log = json_array();
    pthread_mutex_unlock(&doctor_log_lock);
    return messages;
}

static char *doctor_log_join(int most_detailed, const char *fallback)
{
    json_t     *messages = doctor_log_take(), *message;
    const char *text;
    size_t      i;
    int         level;
    UCS_STRING_BUFFER_ONSTACK(joined, 4096);

    json_array_foreach (messages, i, message) {
        if ((json_unpack(message, "[is]", &level, &text) == 0) && (level <= most_detailed)) {
            ucs_string_buffer_appendf(&joined, "%s%s",
                                      (ucs_string_buffer_length(&joined) > 0) ? "; " : "", text);
        }
    }
    json_decref(messages);
    return tool_format(
        "%s", (ucs_string_buffer_length(&joined) > 0) ? ucs_string_buffer_cstr(&joined) : fallback);
}

char *doctor_log_explain(const char *fallback)
{
    return doctor_log_join(UCS_LOG_LEVEL_DIAG, fallback);
}

char *doctor_log_warnings(void)
{
    return doctor_log_join(UCS_LOG_LEVEL_WARN, "");
}

ucs_status_t doctor_context_open(const char *const *changes, ucp_context_h *context_p)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = UCP_FEATURE_TAG};
    ucp_config_t      *config;
    ucs_status_t       status = ucp_config_read(NULL, NULL, &config);

    if (status != UCS_OK) {
        return status;
    }

    for (; (changes[0] != NULL) && (status == UCS_OK); changes += 2) {
        status = ucp_config_modify(config, changes[0], changes[1]);
    }
    if (status == UCS_OK) {
        status = ucp_init(&params, config, context_p);
    }
    ucp_config_release(config);
    return status;
}
