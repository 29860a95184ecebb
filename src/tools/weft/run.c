/* `weft run`: prepares the environment in which a program loads Weft and an MPI chooses it, then
 * becomes the program. With no process in between, signals and the exit status need no relaying. */

#include "run.h"

#include <tools/prefix.h>
#include <tools/provider_path.h>
#include <tools/tool.h>
#include <ucs/sys/usage.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As a shell reports them. */
enum { RUN_EXIT_NOT_EXECUTABLE = 126, RUN_EXIT_NOT_FOUND = 127 };

typedef struct {
    const char *name;
    const char *value;
    const char *synonyms[8]; /* other names under which the user may have set it */
} run_setting_t;

typedef struct {
    int stats;
    int fabric;    /* an MPI is to take libfabric, not UCX */
    int intranode; /* and is to leave its own shared memory aside */
} run_options_t;

/* These come first, so they win over the same names below. */
static const run_setting_t run_fabric_settings[] = {
    /* Open MPI: messages go through mtl/ofi, and windows through btl/ofi. */
    {"OMPI_MCA_pml", "cm", {NULL}},
    {"OMPI_MCA_btl", "self,ofi", {NULL}},
    {"OMPI_MCA_osc", "rdma,sm", {NULL}},

    {"MPIR_CVAR_CH4_NETMOD",
     "ofi",
     {"MPIR_PARAM_CH4_NETMOD", "MPICH_CH4_NETMOD", "MVP_CH4_NETMOD"}},
};

/* These MPIs otherwise carry a host's traffic themselves. MPICH then takes each rank for a host of
 * its own, which a program can see, so this is not the default. */
static const run_setting_t run_intranode_settings[] = {
    {"MPIR_CVAR_NOLOCAL",
     "1",
     {"MPIR_CVAR_NO_LOCAL", "MPIR_PARAM_NOLOCAL", "MPIR_PARAM_NO_LOCAL", "MPICH_NOLOCAL",
      "MPICH_NO_LOCAL", "MVP_NOLOCAL", "MVP_NO_LOCAL"}},
    {"I_MPI_FABRICS", "ofi", {NULL}},
};

static const run_setting_t run_settings[] = {
    /* Open MPI: Debian's defaults exclude UCX. Naming one component also rules out a silent
     * fallback. */
    {"OMPI_MCA_pml", "ucx", {NULL}},
    {"OMPI_MCA_spml", "ucx", {NULL}},

    /* It would otherwise take UCX only on InfiniBand adapters. */
    {"OMPI_MCA_opal_common_ucx_tls", "any", {"OMPI_MCA_pml_ucx_tls", "OMPI_MCA_osc_ucx_tls"}},
    {"OMPI_MCA_opal_common_ucx_devices",
     "any",
     {"OMPI_MCA_pml_ucx_devices", "OMPI_MCA_osc_ucx_devices"}},

    /* sm stays for MPI_Win_allocate_shared, but must not win other windows with its 100. */
    {"OMPI_MCA_osc", "ucx,sm", {NULL}},
    {"OMPI_MCA_osc_ucx_priority", "110", {NULL}},

    /* This counts only where pml is cm. Debian's defaults exclude it. */
    {"OMPI_MCA_mtl", "ofi", {NULL}},

    /* Open MPI 5 sends these variables to other hosts; the first two are its default. */
    {"PMIX_MCA_pmdl_ompi_include_envars",
     "OMPI_*,OPAL_*,LD_PRELOAD,ASAN_OPTIONS,UCX_*,FI_*," UCS_USAGE_VARIABLE,
     {NULL}},

#ifdef HAVE_FABRIC
    /* Intel MPI finds fi_getinfo() by itself. It gives a dynamic window the size -1 wherever it
     * uses the provider's reads and writes, which on tcp it does not. MPICH needs nothing: both of
     * its network modules lead to Weft. */
    {"I_MPI_OFI_PROVIDER", "tcp", {"FI_PROVIDER"}},
#else
    {"MPIR_CVAR_CH4_NETMOD",
     "ucx",
     {"MPIR_PARAM_CH4_NETMOD", "MPICH_CH4_NETMOD", "MVP_CH4_NETMOD"}},
#endif
};

static const char run_help[] =
    "Usage: weft run [--stats] [--fabric] [--intranode] [--] PROGRAM [ARGUMENT...]\n"
    "\n"
    "Runs PROGRAM on Weft, in place of UCX and as libfabric's provider, and tells\n"
    "Open MPI, OpenSHMEM, MPICH and Intel MPI to use it. Settings of your own, in the\n"
    "environment or after --mca, win.\n"
    "It may stand outside or inside a launcher:\n"
    "\n"
    "  weft run mpirun -n 2 ./app\n"
    "  mpirun -n 2 weft run ./app\n"
    "\n"
    "Options:\n"
    "      --stats      Have each process print at its end the bytes that Weft carried\n"
    "      --fabric     Have an MPI reach Weft through libfabric, not as UCX\n"
    "      --intranode  Have MPICH and Intel MPI use Weft within a host too. MPICH's\n"
    "                   MPI_COMM_TYPE_SHARED groups then have one member\n"
    "  -h, --help       Show this text\n";

static void run_set_default(const char *name, const char *value)
{
    if (getenv(name) == NULL) {
        tool_setenv(name, value);
    }
}

/* Whether a launcher's argument is "NAME" or "NAME=VALUE". */
static int run_argument_names(const char *argument, const char *name)
{
    return (strcspn(argument, "=") == strlen(name)) && (strncmp(argument, name, strlen(name)) == 0);
}

/* A launcher's --mca or -genv replaces a variable of the same name, but which of two synonyms wins
 * differs between versions. So ours stays unset if the user names one, here or there. */
static int run_is_synonym_used(const run_setting_t *setting, char **command)
{
    static const char mca[] = "OMPI_MCA_";

    for (const char *const *name = setting->synonyms; *name != NULL; ++name) {
        const char *as_argument =
            *name + ((strncmp(*name, mca, strlen(mca)) == 0) ? strlen(mca) : 0);

        if (getenv(*name) != NULL) {
            return 1;
        }
        for (char **argument = command; *argument != NULL; ++argument) {
            if (run_argument_names(*argument, as_argument)) {
                return 1;
            }
        }
    }
    return 0;
}

static void run_apply(const run_setting_t *settings, size_t count, char **command)
{
    for (size_t i = 0; i < count; ++i) {
        if (!run_is_synonym_used(&settings[i], command)) {
            run_set_default(settings[i].name, settings[i].value);
        }
    }
}

/* LD_PRELOAD has no quoting, and launchers paste paths into shell commands for other hosts. */
static void run_check_path(const char *path)
{
    const char *special = strpbrk(path, " \t\n:;$&|<>()*?[]{}\\\"'`");

    if (special != NULL) {
        tool_fail("the path '%s' contains '%c', which the loader or an MPI launcher would misread; "
                  "move the installation to a path without it",
                  path, *special);
    }
}

/* Preloading beats the program's RPATH, which LD_LIBRARY_PATH does not. The user's own entries stay
 * first, where a sanitizer's runtime has to be. */
static void run_preload(const char *libdir, const char *library)
{
    const char *current = getenv("LD_PRELOAD") ?: "";
    char       *path    = tool_format("%s/%s", libdir, library);

    /* The loader would only warn, and the program would run without Weft. */
    if (access(path, R_OK) != 0) {
        tool_fail("cannot read %s: %m; install Weft again", path);
    }
    if (strstr(current, path) == NULL) {
        tool_setenv_list("LD_PRELOAD", current, path);
    }
    free(path);
}

#ifdef HAVE_FABRIC
/* The value that the ranks will see: from the launcher's "NAME VALUE" or "NAME=VALUE", or else from
 * the environment. NULL if there is none. */
static const char *run_value_of(const char *name, char **command)
{
    const char *value  = getenv(name);
    size_t      length = strlen(name);

    for (char **argument = command; *argument != NULL; ++argument) {
        if (run_argument_names(*argument, name)) {
            value = ((*argument)[length] == '=') ? (*argument + length + 1) : argument[1];
        }
    }
    return ((value != NULL) && (*value != '\0')) ? value : NULL;
}

/* Intel's libfabric reads only the first folder of its path. So Weft's comes first, unless the user
 * has chosen a provider that is not in it. To set a path also stops libfabric's own search, so none
 * is set where FI_PROVIDER leaves Weft nothing to answer. */
static void run_add_provider(const char *libdir, char **command)
{
    const char *filter = run_value_of("FI_PROVIDER", command);
    const char *choice = filter ?: run_value_of("I_MPI_OFI_PROVIDER", command);
    int is_first = (choice == NULL) || (*choice == '^') || (strcasestr(choice, "weft") != NULL) ||
                   (strcasecmp(choice, "tcp") == 0);
    char *folder = tool_format("%s/weft/libfabric", libdir);

    run_preload(folder, "libweft-tcp-fi.so");
    if (is_first || (filter == NULL) || (strcasestr(filter, "tcp") != NULL) ||
        (getenv("FI_PROVIDER_PATH") != NULL)) {
        tool_provider_path_add(folder, is_first);
    }
    free(folder);

    /* libfabric takes an empty one for a list of no providers. */
    if (*(getenv("FI_PROVIDER") ?: "") == '\0') {
        unsetenv("FI_PROVIDER");
    }
}
#endif

/* AddressSanitizer refuses to start behind a preloaded library, which might hide its malloc. Weft's
 * replace no function of libc. The user's own options come later, and so win. */
static void run_allow_asan(void)
{
    static const char option[] = "verify_asan_link_order=0";
    const char       *current  = getenv("ASAN_OPTIONS") ?: "";

    if (strstr(current, option) == NULL) {
        tool_setenv_list("ASAN_OPTIONS", option, current);
    }
}

/* Open MPI 4 aborts if its list of variables to forward is combined with the user's -x. Instead,
 * its daemons on other hosts start under this command, and their ranks inherit the result. */
static void run_wrap_daemons(const char *executable, const run_options_t *options)
{
    char *agent = tool_format("%s run %s%sorted", executable, options->stats ? "--stats " : "",
                              options->fabric ? "--fabric " : "");

    run_set_default("OMPI_MCA_orte_launch_agent", agent);
    free(agent);
}

static void run_prepare(char **command, const run_options_t *options)
{
    static const char *const libraries[] = {"libucp.so.0", "libuct.so.0", "libucs.so.0",
                                            "libucm.so.0"};
    tool_path_t              executable  = tool_prefix_executable();
    tool_path_t              libdir      = tool_prefix_libdir(NULL);
    char                     identity[UCS_USAGE_IDENTITY_MAX];

    run_check_path(executable.text);
    run_check_path(libdir.text);
    for (size_t i = 0; i < ucs_static_array_size(libraries); ++i) {
        run_preload(libdir.text, libraries[i]);
    }
#ifdef HAVE_FABRIC
    run_add_provider(libdir.text, command);
#else
    if (options->fabric) {
        tool_fail("this Weft has no libfabric provider; install libfabric-dev and nettle-dev, and "
                  "build it again");
    }
#endif
    run_allow_asan();
    run_wrap_daemons(executable.text, options);
    if (options->fabric) {
        run_apply(run_fabric_settings, ucs_static_array_size(run_fabric_settings), command);
    }
    if (options->intranode) {
        run_apply(run_intranode_settings, ucs_static_array_size(run_intranode_settings), command);
    }
    run_apply(run_settings, ucs_static_array_size(run_settings), command);
    if (options->stats) {
        run_set_default("UCX_STATS_DEST", "stderr");
        run_set_default("UCX_STATS_TRIGGER", "exit,close");
    }

    ucs_usage_identity(identity);
    tool_setenv(UCS_USAGE_VARIABLE, identity);
}

int tool_run(int argc, char **argv)
{
    run_options_t options = {0};
    int           error;

    for (++argv; (*argv != NULL) && (**argv == '-'); ++argv) {
        if (strcmp(*argv, "--") == 0) {
            ++argv;
            break;
        } else if (strcmp(*argv, "--stats") == 0) {
            options.stats = 1;
        } else if (strcmp(*argv, "--fabric") == 0) {
            options.fabric = 1;
        } else if (strcmp(*argv, "--intranode") == 0) {
            options.intranode = 1;
        } else if ((strcmp(*argv, "--help") == 0) || (strcmp(*argv, "-h") == 0)) {
            fputs(run_help, stdout);
            return 0;
        } else {
            tool_fail_usage("unknown option '%s'; a program's options go after its name", *argv);
        }
    }
    if (*argv == NULL) {
        tool_fail_usage("name the program to run");
    }

    run_prepare(argv, &options);
    execvp(*argv, argv);

    error = errno;
    fprintf(stderr, "%s: cannot run '%s': %s\n", tool_name, *argv, strerror(error));
    if ((error == ENOENT) && (strchr(*argv, '/') == NULL) && (access(*argv, X_OK) == 0)) {
        fprintf(stderr, "It is not in PATH; write './%s'.\n", *argv);
    }
    return (error == ENOENT) ? RUN_EXIT_NOT_FOUND : RUN_EXIT_NOT_EXECUTABLE;
}
