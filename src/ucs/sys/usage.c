/* An MPI that ignores Weft gives the right answers anyway, so under `weft run` a process that ends
 * without having opened Weft says so. Each process judges only itself, and only if it cannot have
 * left the work to others; so nothing crosses hosts, and no layout of a job raises a false alarm.
 * Outside `weft run` this file does nothing. */

#include "usage.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static int ucs_usage_noted, ucs_usage_has_peer;

void ucs_usage_note(void)
{
    __atomic_store_n(&ucs_usage_noted, 1, __ATOMIC_RELAXED);
}

void ucs_usage_note_peer(void)
{
    __atomic_store_n(&ucs_usage_has_peer, 1, __ATOMIC_RELAXED);
}

/* MPICH and its offspring have shared memory of their own, and their launchers set these. */
static int ucs_usage_is_hydra_job_on_one_host(void)
{
    const char *ranks = getenv("PMI_SIZE") ?: "1";

    return (strcmp(ranks, "1") != 0) && (strcmp(ranks, getenv("MPI_LOCALNRANKS") ?: "") == 0) &&
           (getenv("MPIR_CVAR_NOLOCAL") == NULL);
}

static int ucs_usage_has_run_mpi(void)
{
    /* MPI allows this call at any time, and its signature is the same in every implementation. */
    int (*query)(int *) = (int (*)(int *))dlsym(RTLD_DEFAULT, "PMPI_Finalized");
    int finalized       = 0;

    return (query != NULL) && (query(&finalized) == 0) && finalized;
}

static int ucs_usage_has_children(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* These may start a job through a daemon, with no child of their own. */
static int ucs_usage_is_launcher(void)
{
    static const char *const names[] = {"aprun",  "flux", "jsrun", "mpiexec", "mpirun", "orte",
                                        "oshrun", "prte", "prun",  "qsub",    "sbatch", "srun"};

    for (size_t i = 0; i < ucs_static_array_size(names); ++i) {
        if (strncmp(program_invocation_short_name, names[i], strlen(names[i])) == 0) {
            return 1;
        }
    }
    return 0;
}

static int ucs_usage_is_whole_command(const char *started)
{
    char identity[UCS_USAGE_IDENTITY_MAX];

    ucs_usage_identity(identity);
    return (strcmp(identity, started) == 0) && !ucs_usage_has_children() &&
           !ucs_usage_is_launcher();
}

static UCS_F_DTOR void ucs_usage_report(void)
{
    const char *started = getenv(UCS_USAGE_VARIABLE);
    const char *what    = "never opened Weft", *cause;

    if ((started == NULL) || __atomic_load_n(&ucs_usage_has_peer, __ATOMIC_RELAXED) ||
        ucs_usage_is_later_rank()) {
        return;
    }

    if (ucs_usage_is_hydra_job_on_one_host() && ucs_usage_has_run_mpi()) {
        what  = "sent nothing through Weft";
        cause = "on one host its MPI uses its own shared memory, unless you add --intranode";
    } else if (__atomic_load_n(&ucs_usage_noted, __ATOMIC_RELAXED)) {
        return;
    } else if (ucs_usage_has_run_mpi()) {
        cause = "its MPI was built without UCX, or a setting chose another transport";
    } else if (ucs_usage_is_whole_command(started)) {
        cause = "it made no call to ucp_init, and reached no peer through Weft's provider";
    } else {
        return;
    }

    /* Not through stdio, which the program may have closed. */
    dprintf(STDERR_FILENO, "weft run: %s %s: %s\n", program_invocation_short_name, what, cause);
}
