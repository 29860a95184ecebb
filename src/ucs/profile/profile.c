/* Accepts a client's request for no profiling, and refuses any other. */
#include <ucs/profile/profile_defs.h>

#include <ucs/debug/log.h>

const char *ucs_profile_mode_names[] = {
    [UCS_PROFILE_MODE_ACCUM] = "accum",
    [UCS_PROFILE_MODE_LOG]   = "log",
    [UCS_PROFILE_MODE_LAST]  = NULL,
};

ucs_status_t ucs_profile_init(unsigned profile_mode, const char *file_name, size_t max_file_size,
                              ucs_profile_context_t **ctx_p)
{
    *ctx_p = NULL;
    if (profile_mode != 0) {
        ucs_error("a profile was asked for, but Weft has no built-in profiler; "
                  "unset the PROFILE_MODE setting and use perf(1)");
        return UCS_ERR_UNSUPPORTED;
    }
    return UCS_OK;
}

void ucs_profile_cleanup(ucs_profile_context_t *ctx)
{
    /* With profiling off there is no context to free. */
}
