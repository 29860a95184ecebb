/* Checks RDMA ports and their GIDs in sysfs, which tells of an adapter even where Weft was built
 * without RDMA or may not open it. Whether a port carries traffic is for its trial to show. */

#include "doctor.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#define DOCTOR_RDMA_SYSFS "/sys/class/infiniband/"

/* The numbers that begin a port's `state`. */
enum { DOCTOR_PORT_INIT = 2, DOCTOR_PORT_ARMED = 3, DOCTOR_PORT_ACTIVE = 4 };

enum { DOCTOR_MAX_GIDS = 1024 };

static long doctor_port_state(const char *port)
{
    return strtol(tool_read_line("%s/state", port), NULL, 10);
}

/* Lists the GIDs that are set. Returns whether one of them can cross a router: RoCE v2, and not
 * link-local. */
static int doctor_list_gids(const char *port, ucs_string_buffer_t *list)
{
    char            text[INET6_ADDRSTRLEN];
    struct in6_addr gid;
    int             is_routable = 0;

    for (int i = 0; (i < DOCTOR_MAX_GIDS) &&
                    (inet_pton(AF_INET6, tool_read_line("%s/gids/%d", port, i), &gid) == 1);
         ++i) {
        const char *type;

        /* An unused entry may still have a prefix. */
        if ((gid.s6_addr32[2] | gid.s6_addr32[3]) == 0) {
            continue;
        }

        type = tool_read_line("%s/gid_attrs/types/%d", port, i);
        is_routable |= (strcmp(type, "RoCE v2") == 0) && !IN6_IS_ADDR_LINKLOCAL(&gid);
        ucs_string_buffer_appendf(list, "%s %d is %s%s%s%s",
                                  (ucs_string_buffer_length(list) > 0) ? "," : "", i,
                                  inet_ntop(AF_INET6, &gid, text, sizeof(text)), *type ? " (" : "",
                                  type, *type ? ")" : "");
    }
    return is_routable;
}

static void doctor_check_active_port(const char *port, const char *name, json_t *resources)
{
    int is_roce = (strcmp(tool_read_line("%s/link_layer", port), "Ethernet") == 0) &&
                  (strstr(tool_read_line("%s/../../node_type", port), "RNIC") == NULL);
    int is_routable;
    UCS_STRING_BUFFER_ONSTACK(gids, 1024);

    is_routable = doctor_list_gids(port, &gids);
    if (is_roce && !is_routable) {
        doctor_report(DOCTOR_WARNING, "RDMA", "give the port's network interface an IP address",
                      "%s is active, but has no RoCE v2 GID that is more than link-local%s%s", name,
                      (ucs_string_buffer_length(&gids) > 0) ? "; GID" : "",
                      ucs_string_buffer_cstr(&gids));
    } else {
        doctor_report(DOCTOR_OK, "RDMA", NULL, "%s is active at %s; GID%s", name,
                      tool_read_line("%s/rate", port), ucs_string_buffer_cstr(&gids));
    }

    if (!doctor_has_resource(resources, NULL, name)) {
        doctor_report(
            DOCTOR_NOTE, "RDMA", NULL,
            "%s is not used: UCX_TLS or UCX_NET_DEVICES leaves it out, or no add-on can drive it",
            name);
    }
}

static void doctor_check_port(const char *port, int is_any_active, json_t *resources)
{
    const char *adapter = port + strlen(DOCTOR_RDMA_SYSFS);
    char *name  = tool_format("%.*s:%s", (int)strcspn(adapter, "/"), adapter, ucs_basename(port));
    long  state = doctor_port_state(port);

    if (state == DOCTOR_PORT_ACTIVE) {
        doctor_check_active_port(port, name, resources);
    } else if ((state == DOCTOR_PORT_INIT) || (state == DOCTOR_PORT_ARMED)) {
        doctor_report(DOCTOR_WARNING, "RDMA",
                      "start a subnet manager, such as opensm, on the fabric",
                      "%s has a link, but no subnet manager has made it active", name);
    } else {
        /* A second port often has no cable. */
        doctor_report(
            is_any_active ? DOCTOR_NOTE : DOCTOR_WARNING, "RDMA",
            is_any_active
                ? NULL
                : "check the cable and the switch, and bring the port's network interface up",
            "%s is down (physical state %s)", name, tool_read_line("%s/phys_state", port));
    }
    free(name);
}

static void doctor_check_device_files(const char *pattern, const char *module)
{
    char  *remedy = tool_format("run 'modprobe %s' and let users read and write %s; a container "
                                 "must be given /dev/infiniband",
                                module, pattern);
    glob_t files;

    if (glob(pattern, 0, NULL, &files) != 0) {
        doctor_report(DOCTOR_WARNING, "RDMA", remedy, "there is an adapter, but no %s", pattern);
    }
    for (size_t i = 0; i < files.gl_pathc; ++i) {
        if (access(files.gl_pathv[i], R_OK | W_OK) != 0) {
            doctor_report(DOCTOR_WARNING, "RDMA", remedy, "%s cannot be opened: %s",
                          files.gl_pathv[i], strerror(errno));
        }
    }
    globfree(&files);
    free(remedy);
}

int doctor_check_rdma(json_t *resources)
{
    int    is_any_active = 0;
    glob_t ports;

    if (glob(DOCTOR_RDMA_SYSFS "*/ports/*", 0, NULL, &ports) != 0) {
        doctor_report(DOCTOR_NOTE, "RDMA", NULL, "there is no adapter");
        return 0;
    }

    doctor_check_device_files("/dev/infiniband/uverbs*", "ib_uverbs");
    doctor_check_device_files("/dev/infiniband/rdma_cm", "rdma_ucm");
    for (size_t i = 0; i < ports.gl_pathc; ++i) {
        is_any_active |= (doctor_port_state(ports.gl_pathv[i]) == DOCTOR_PORT_ACTIVE);
    }
    for (size_t i = 0; i < ports.gl_pathc; ++i) {
        doctor_check_port(ports.gl_pathv[i], is_any_active, resources);
    }
    globfree(&ports);
    return 1;
}
