/* The `weft` command: picks a subcommand by the first argument, or by the name it was run under. */

#include "tool.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    const char *full_name;
    int (*main)(int argc, char **argv);
    const char *summary;
} tool_commands[] = {
    {"run", "weft run", tool_run, "Run a program or an MPI job on Weft"},
    {"bench", "weft bench", tool_bench, "Measure latency, message rate and bandwidth"},
    {"info", "weft info", tool_info, "Show the version, transports and settings"},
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
        fprintf(stream, "  %-7s%s\n", tool_commands[i].name, tool_commands[i].summary);
    }
    fputs("\n'weft COMMAND --help' lists a command's options.\n", stream);
}

static int tool_dispatch(int argc, char **argv)
{
    if (strcmp(program_invocation_short_name, "ucx_perftest") == 0) {
        tool_name = "ucx_perftest";
        return tool_perftest(argc, argv);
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
            tool_name = tool_commands[i].full_name;
            return tool_commands[i].main(argc - 1, argv + 1);
        }
    }
    tool_fail_usage("unknown command '%s'; the commands are run, bench and info", argv[1]);
}

int main(int argc, char **argv)
{
    int status = tool_dispatch(argc, argv);

    tool_flush();
    return status;
}
