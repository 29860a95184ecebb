/* The version, the build and the host. */

#include "info.h"

#include <tools/prefix.h>
#include <ucs/config/host.h>
#include <ucs/sys/sys.h>

#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>

static const struct {
    const char *macro;
    const char *option;
    int         is_built;
} info_parts[] = {
#ifdef HAVE_NUMA
    {"HAVE_NUMA", "numa", 1},
#else
    {"HAVE_NUMA", "numa", 0},
#endif
#ifdef HAVE_RDMA
    {"HAVE_RDMA", "rdma", 1},
#else
    {"HAVE_RDMA", "rdma", 0},
#endif
#ifdef HAVE_FABRIC
    {"HAVE_FABRIC", "libfabric", 1},
#else
    {"HAVE_FABRIC", "libfabric", 0},
#endif
};

void info_print_version(void)
{
    const char *version = ucp_get_version_string();
    tool_path_t library;

    /* The string lies in the library that was really loaded. */
    if (!tool_prefix_file_of(version, &library)) {
        tool_fail("cannot tell which file provides libucp");
    }

    printf("# Weft version: %s\n# Library version: %s\n# Library path: %s\n", PACKAGE_VERSION,
           version, library.text);
    printf("# API headers version: %d.%d.0\n# Configured with:", UCP_API_MAJOR, UCP_API_MINOR);
    for (size_t i = 0; i < ucs_static_array_size(info_parts); ++i) {
        printf(" --%s-%s", info_parts[i].is_built ? "with" : "without", info_parts[i].option);
    }
    putchar('\n');
}

void info_print_build(void)
{
    static const char *const always[][2] = {{"PACKAGE_STRING", "\"" PACKAGE_STRING "\""},
                                            {"COMPILER_VERSION", "\"" __VERSION__ "\""},
                                            {"ENABLE_MT", "1"},
                                            {"ENABLE_STATS", "1"}};

    for (size_t i = 0; i < ucs_static_array_size(always); ++i) {
        printf("#define %-25s %s\n", always[i][0], always[i][1]);
    }
    for (size_t i = 0; i < ucs_static_array_size(info_parts); ++i) {
        printf("#define %-25s %d\n", info_parts[i].macro, info_parts[i].is_built);
    }
}

void info_print_system(void)
{
    static const char *const properties[] = {"CPU vendor", "CPU model", "Product name"};
    struct utsname           kernel;
    cpu_set_t                cpus;
    char                     value[256];

    printf("# Host name: %s\n", ucs_get_host_name());
    if (uname(&kernel) == 0) {
        printf("# Kernel: %s %s %s\n", kernel.sysname, kernel.release, kernel.machine);
    }
    for (size_t i = 0; i < ucs_static_array_size(properties); ++i) {
        ucs_config_host_property(properties[i], value, sizeof(value));
        printf("# %s: %s\n", properties[i], value);
    }
    if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0) {
        printf("# CPUs allowed: %d\n", CPU_COUNT(&cpus));
    }
    printf("# Page size: %zu\n", ucs_get_page_size());
}
