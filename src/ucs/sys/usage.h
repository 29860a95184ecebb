/* Tells the user of `weft run` when a program ended without having opened Weft. Thread-safe. */

#ifndef UCS_SYS_USAGE_H
#define UCS_SYS_USAGE_H

#include <ucs/sys/compiler_def.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

BEGIN_C_DECLS

/* Set by `weft run` to the identity of the process that it started. */
#define UCS_USAGE_VARIABLE     "WEFT_RUN"
#define UCS_USAGE_IDENTITY_MAX (HOST_NAME_MAX + 40)

/* Records that this process has opened Weft. */
void ucs_usage_note(void);

/* Records that it has also reached a peer through Weft. */
void ucs_usage_note_peer(void);

/* One notice is enough for a job. */
static inline int ucs_usage_is_later_rank(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < ucs_static_array_size(names); ++i) {
        const char *rank = getenv(names[i]);

        if (rank != NULL) {
            return strcmp(rank, "0") != 0;
        }
    }
    return 0;
}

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
