/* The profiler's entry points, which clients call even with profiling off.
 * Weft records no profiles, and says so when asked for one. */
#ifndef UCS_PROFILE_PROFILE_DEFS_H
#define UCS_PROFILE_PROFILE_DEFS_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

enum { UCS_PROFILE_MODE_ACCUM, UCS_PROFILE_MODE_LOG, UCS_PROFILE_MODE_LAST };

typedef struct ucs_profile_context ucs_profile_context_t;

extern const char *ucs_profile_mode_names[];

/* profile_mode is a bitmap of modes; any but 0 gives UCS_ERR_UNSUPPORTED. */
ucs_status_t ucs_profile_init(unsigned profile_mode, const char *file_name, size_t max_file_size,
                              ucs_profile_context_t **ctx_p);

void ucs_profile_cleanup(ucs_profile_context_t *ctx);

END_C_DECLS

#endif
