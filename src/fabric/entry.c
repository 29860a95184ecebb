/* The entry point that libfabric looks for. The library holds a private copy of the engine, so
 * whatever is global here is shared with no UCX, and no other Weft, in the process. */
#include <fabric/base/provider.h>
#include <fabric/info/info.h>
#include <ucs/debug/log.h>
#include <ucs/sys/usage.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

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

static void fab_log_start(void)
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
    void (*note)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "ucs_usage_note");

    if (note != NULL) {
        note();
    }
}

void fab_note_usage(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fab_tell_preloaded);
}

static int fab_provider_open(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fab_log_start);
    return fab_fabric_open(attr, fabric, context);
}

/* Objects that the program left open stay alive, and so may the service thread. The library is
 * linked never to be unmapped, but libfabric's log is about to go. */
static void fab_provider_cleanup(void)
{
    __atomic_store_n(&fab_is_unloaded, 1, __ATOMIC_RELAXED);
}

struct fi_provider fab_provider = {
    .name    = FAB_NAME,
    .getinfo = fab_getinfo,
    .fabric  = fab_provider_open,
    .cleanup = fab_provider_cleanup,
};

FI_EXT_INI;

FI_EXT_INI
{
    char         *rest;
    unsigned long major = strtoul(PACKAGE_VERSION, &rest, 10);

    fab_provider.version = FI_VERSION(major, strtoul(rest + 1, NULL, 10));

    /* libfabric passes over a provider that is older than the caller's request, and MPICH asks for
     * the library's own version. Later versions only append to the structures that are used. */
    fab_provider.fi_version = fi_version();

    /* Being loaded says nothing of being used, so the private copy has nothing to report. */
    ucs_usage_note();
    return &fab_provider;
}
