/* The `weft` command: picks a subcommand by the first argument, or by the name it was run under. */

#include "run.h"

#include <tools/bench/bench.h>
#include <tools/prefix.h>
#include <tools/tool.h>

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Runs a subcommand that is linked with the libraries, and so is a program of its own. Weft's
 * folder goes first in LD_LIBRARY_PATH, which beats a run path and may well name a UCX. */
static UCS_F_NORETURN void tool_exec_as(const char *command, char **argv)
{
    tool_path_t self = tool_prefix_executable(), libdir = tool_prefix_libdir(NULL);
    const char *search = getenv("LD_LIBRARY_PATH");
    char *program = tool_format("%s/" BINDIR_TO_COMMANDDIR "/weft-%s", dirname(self.text), command);

    if ((search != NULL) && (*search != '\0')) {
        tool_setenv_list("LD_LIBRARY_PATH", libdir.text, search);
    }
    execv(program, argv);
    tool_fail("cannot run %s: %m; move an installation only as a whole", program);
}

static int tool_exec(int argc, char **argv)
{
    tool_exec_as(argv[0], argv);
}

static const struct {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} tool_commands[] = {
    {"run", tool_run, "Run a program or an MPI job on Weft"},
    {"bench", tool_bench, "Measure latency, message rate and bandwidth"},
    {"info", tool_exec, "Show the version, transports and settings"},
    {"doctor", tool_exec, "Find what is wrong with this host, or between two"},
    {"check", tool_exec, "Hold a transport to the rules that all must keep"},
#ifdef HAVE_FABRIC
    {"fabric", tool_exec, "List what libfabric's providers offer, as fi_info does"},
#endif
};

static void tool_print_help(FILE *stream)
{
    fputs("Usage: weft COMMAND [ARGUMENT...]\n"
          "       weft --help | --version\n"
          "\n"
          "Weft is a communication library that runs programs built for UCX.\n"
          "\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < ucs_static_array_size(tool_commands); ++i) {
        fprintf(stream, "  %-8s%s\n", tool_commands[i].name, tool_commands[i].summary);
    }
    fputs("\n'weft COMMAND --help' lists a command's options.\n", stream);
}

static int tool_dispatch(int argc, char **argv)
{
    if (strcmp(program_invocation_short_name, "ucx_perftest") == 0) {
        tool_name = "ucx_perftest";
        return tool_bench(argc, argv);
    }

    if (strcmp(program_invocation_short_name, "ucx_info") == 0) {
        tool_exec_as("info", argv);
    }

    if (argc < 2) {
        tool_print_help(stderr);
        return TOOL_EXIT_USAGE;
    }
    if ((strcmp(argv[1], "--help") == 0) || (strcmp(argv[1], "-h") == 0)) {
        tool_print_help(stdout);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("weft " PACKAGE_VERSION);
        return 0;
    }

    for (size_t i = 0; i < ucs_static_array_size(tool_commands); ++i) {
        if (strcmp(argv[1], tool_commands[i].name) == 0) {
            tool_name = tool_format("weft %s", argv[1]);
            return tool_commands[i].main(argc - 1, argv + 1);
        }
    }
    tool_fail_usage("unknown command '%s'", argv[1]);
}

int main(int argc, char **argv)
{
    int status = tool_dispatch(argc, argv);

    tool_flush();
    return status;
}
