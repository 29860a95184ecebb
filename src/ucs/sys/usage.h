/* Tells the user of `weft run` when a program ended without having opened Weft. Thread-safe. */

#ifndef UCS_SYS_USAGE_H
#define UCS_SYS_USAGE_H

#include <ucs/sys/compiler_def.h>

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

BEGIN_C_DECLS

/* Set by `weft run` to the identity of the process that it started. */
#define UCS_USAGE_VARIABLE     "WEFT_RUN"
#define UCS_USAGE_IDENTITY_MAX (HOST_NAME_MAX + 40)

/* Records that this process has opened Weft. */
void ucs_usage_note(void);

/* Text that outlasts exec, but changes when the process reaps a child: its host, its number and its
 * children's page faults. Inline because the `weft` command does not link the library. */
static inline void ucs_usage_identity(char identity[UCS_USAGE_IDENTITY_MAX])
{
    char          host[HOST_NAME_MAX + 1] = "";
    struct rusage reaped;

    gethostname(host, sizeof(host));
    getrusage(RUSAGE_CHILDREN, &reaped);
    snprintf(identity, UCS_USAGE_IDENTITY_MAX, "%s:%d:%ld", host, (int)getpid(), reaped.ru_minflt);
}

END_C_DECLS

#endif
