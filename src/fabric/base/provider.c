/* The provider's identity, and the way from the engine's log to libfabric's. */
#include "provider.h"

#include <ucs/debug/log.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static int fab_is_unloaded;

static enum fi_log_level fab_log_level_of(ucs_log_level_t level)
{
    if (level <= UCS_LOG_LEVEL_WARN) {
        return FI_LOG_WARN;
    }
    return (level <= UCS_LOG_LEVEL_INFO) ? FI_LOG_INFO : FI_LOG_DEBUG;
}

/* What libfabric's log does not want goes on to the engine's own, so that an error is explained
 * with no variable set. */
static ucs_log_func_rc_t fab_log_forward(const char *file, unsigned line, const char *function,
                                         ucs_log_level_t                   level,
                                         const ucs_log_component_config_t *comp_conf,
                                         const char *format, va_list ap)
{
    char text[1024];

    if (__atomic_load_n(&fab_is_unloaded, __ATOMIC_RELAXED) ||
        !fi_log_enabled(&fab_provider, fab_log_level_of(level), FI_LOG_CORE)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), format, ap);
    fi_log(&fab_provider, fab_log_level_of(level), FI_LOG_CORE, function, (int)line, "%s\n", text);
    return UCS_LOG_FUNC_RC_STOP;
}

void fab_log_start(void)
{
    if (fi_log_enabled(&fab_provider, FI_LOG_INFO, FI_LOG_CORE) &&
        (ucs_log_get_level() < UCS_LOG_LEVEL_INFO)) {
        ucs_global_opts_set_value("LOG_LEVEL", "info");
    }
    ucs_log_push_handler(fab_log_forward);
}

/* `weft run` preloads a libucs, which would report at exit that the program never opened Weft. */
static void fab_tell_preloaded(void)
{
    void (*record)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "ucs_usage_note_peer");

    if (record != NULL) {
        record();
    }
}

void fab_record_usage(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fab_tell_preloaded);
}

/* Objects that the program left open stay alive, and so may the service thread. The library is
 * linked never to be unmapped, but libfabric's log is about to go. */
static void fab_provider_cleanup(void)
{
    __atomic_store_n(&fab_is_unloaded, 1, __ATOMIC_RELAXED);
}

struct fi_provider fab_provider = {.name = FAB_NAME, .cleanup = fab_provider_cleanup};
