/* Finds the MPIs in PATH, and asks each one's own tool whether it was built for UCX or libfabric.
 */

#include "doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DOCTOR_MPI_SECONDS = 20, DOCTOR_MPI_MAX_OUTPUT = 4 << 20 };

/* The last three are how a line of the tool's output begins, and a word that it then holds. */
typedef struct {
    const char *name;
    const char *tool;
    const char *argument;
    const char *version;
    const char *ucx[2];
    const char *fabric[2];
    const char *build_option;
} doctor_mpi_t;

static const doctor_mpi_t doctor_mpis[] = {
    {"Open MPI",
     "ompi_info",
     "--parsable",
     "ompi:version:full:",
     {"mca:pml:ucx:", ""},
     {"mca:mtl:ofi:", ""},
     "--with-ucx"},
    {"MPICH",
     "mpichversion",
     NULL,
     "MPICH Version:",
     {"MPICH Device:", "ucx"},
     {"MPICH Device:", "ofi"},
     "--with-device=ch4:ucx"},
};

/* The program's output, after a newline. The caller frees it. */
static char *doctor_mpi_ask(const char *program, const char *argument)
{
    char   *output = tool_alloc(DOCTOR_MPI_MAX_OUTPUT);
    size_t  length = 1;
    ssize_t count;
    int     ends[2];
    pid_t   child;

    output[0] = '\n';
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return output;
    }

    child = tool_fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        alarm(DOCTOR_MPI_SECONDS);
        execl(program, program, argument, (char *)NULL);
        _exit(TOOL_EXIT_FAILURE);
    }

    close(ends[1]);
    while ((count = TEMP_FAILURE_RETRY(
                read(ends[0], output + length, DOCTOR_MPI_MAX_OUTPUT - 1 - length))) > 0) {
        length += count;
    }
    close(ends[0]);
    waitpid(child, NULL, 0);
    return output;
}

/* The rest of the first line that begins so, which the next call overwrites; or NULL. */
static const char *doctor_mpi_find(const char *output, const char *start)
{
    static char rest[256];
    char       *pattern = tool_format("\n%s", start);
    const char *line    = strstr(output, pattern);

    if (line != NULL) {
        line += strlen(pattern);
        ucs_snprintf_safe(rest, sizeof(rest), "%.*s", (int)strcspn(line, "\n"), line);
    }
    free(pattern);
    return (line != NULL) ? ucs_strtrim(rest) : NULL;
}

static int doctor_mpi_has(const char *output, const char *const mark[2])
{
    const char *rest = doctor_mpi_find(output, mark[0]);

    return (rest != NULL) && (strstr(rest, mark[1]) != NULL);
}

static void doctor_mpi_judge(const doctor_mpi_t *mpi, const char *program)
{
    char       *output     = doctor_mpi_ask(program, mpi->argument);
    int         has_ucx    = doctor_mpi_has(output, mpi->ucx);
    int         has_fabric = doctor_mpi_has(output, mpi->fabric);
    const char *version    = doctor_mpi_find(output, mpi->version);
    char       *remedy =
        tool_format("use a build of %s that was configured %s", mpi->name, mpi->build_option);

    if (version == NULL) {
        doctor_report(DOCTOR_NOTE, "MPI", NULL, "%s gave no version, so nothing is known of it",
                      program);
    } else if (has_ucx) {
        doctor_report(DOCTOR_OK, "MPI", NULL,
                      "%s %s (%s) has UCX, so it uses Weft under 'weft run'", mpi->name, version,
                      program);
    } else if (has_fabric) {
        doctor_report(DOCTOR_NOTE, "MPI", NULL,
                      "%s %s (%s) has no UCX, so it can use Weft only as a libfabric provider",
                      mpi->name, version, program);
    } else {
        doctor_report(DOCTOR_WARNING, "MPI", remedy,
                      "%s %s (%s) has neither UCX nor libfabric, so it cannot use Weft", mpi->name,
                      version, program);
    }
    free(remedy);
    free(output);
}

/* `seen` has the real paths so far, as two folders of PATH are often one. */
static void doctor_mpi_look_in(const char *folder, json_t *seen)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < ucs_static_array_size(doctor_mpis); ++i) {
        char *program = tool_format("%s/%s", folder, doctor_mpis[i].tool);

        if ((realpath(program, path) != NULL) && (access(path, X_OK) == 0) &&
            (json_object_get(seen, path) == NULL)) {
            json_object_set_new_nocheck(seen, path, json_true());
            doctor_mpi_judge(&doctor_mpis[i], program);
        }
        free(program);
    }
}

void doctor_check_mpis(void)
{
    char   *folders = tool_format("%s", getenv("PATH") ?: ""), *rest;
    json_t *seen    = json_object();

    for (char *folder = strtok_r(folders, ":", &rest); folder != NULL;
         folder       = strtok_r(NULL, ":", &rest)) {
        doctor_mpi_look_in(folder, seen);
    }
    if (json_object_size(seen) == 0) {
        doctor_report(DOCTOR_NOTE, "MPI", NULL, "PATH has no ompi_info or mpichversion");
    }
    json_decref(seen);
    free(folders);
}
