/* Checks of this host that need no second process: settings, add-ons and limits. */

#include "doctor.h"

#include <uct/addon/addon.h>

#include <stdlib.h>
#include <sys/resource.h>

/* What a program, its MPI and an idle worker are taken to hold. */
enum { DOCTOR_SPARE_DESCRIPTORS = 64 };

#define DOCTOR_LIMITS_HINT \
    "in /etc/security/limits.conf, or in the unit of the daemon that starts jobs, such as slurmd"

/* From the lines that Open MPI reads too. */
static void doctor_list_resources(ucp_context_h context, json_t *resources)
{
    char   transport[UCT_TL_NAME_MAX + 32], device[UCT_DEVICE_NAME_MAX + 32], *text, *rest;
    size_t length;
    FILE  *stream = open_memstream(&text, &length);

    if (stream == NULL) {
        tool_fail("out of memory");
    }
    ucp_context_print_info(context, stream);
    fclose(stream);

    for (char *line = strtok_r(text, "\n", &rest); line != NULL;
         line       = strtok_r(NULL, "\n", &rest)) {
        if (sscanf(line, "# resource %*[^-]-- %31[^/]/%63s", transport, device) == 2) {
            json_array_append_new(resources,
                                  json_pack("[oo]", doctor_text(transport), doctor_text(device)));
        }
    }
    free(text);
}

/* Returns how many of the library's messages tell of a fault. */
static unsigned doctor_report_log(void)
{
    json_t     *messages = doctor_log_take(), *message;
    unsigned    faults   = 0;
    const char *text;
    size_t      i;
    int         level;

    json_array_foreach (messages, i, message) {
        json_unpack(message, "[is]", &level, &text);
        if (level <= UCS_LOG_LEVEL_WARN) {
            doctor_report(DOCTOR_FAULT, "settings",
                          "correct it or remove it; 'weft info -c' shows where each setting was "
                          "made, and 'weft info -d' the devices and skipped add-ons",
                          "%s", text);
            ++faults;
        } else if (level <= UCS_LOG_LEVEL_INFO) {
            doctor_report(DOCTOR_NOTE, "settings", NULL, "%s", text);
        }
    }
    json_decref(messages);
    return faults;
}

json_t *doctor_check_settings(void)
{
    json_t       *resources = json_array();
    ucp_context_h context;
    ucs_status_t  status;

    /* What the loader has to say belongs to the check of the add-ons. */
    uct_components();
    json_decref(doctor_log_take());

    status = doctor_context_open((const char *const[]){NULL}, &context);
    if (status == UCS_OK) {
        doctor_list_resources(context, resources);
        ucp_cleanup(context);
    }
    if (doctor_report_log() > 0) {
        return resources;
    }

    if (status == UCS_OK) {
        doctor_report(DOCTOR_OK, "settings", NULL, "all are known and valid");
    } else {
        doctor_report(DOCTOR_FAULT, "settings", "run 'UCX_LOG_LEVEL=debug weft info' to see more",
                      "a context cannot be made: %s", ucs_status_string(status));
    }
    return resources;
}

void doctor_check_addons(void)
{
    static const doctor_verdict_t verdicts[] = {[UCT_ADDON_LOADED]    = DOCTOR_OK,
                                                [UCT_ADDON_NO_DEVICE] = DOCTOR_NOTE,
                                                [UCT_ADDON_BROKEN]    = DOCTOR_WARNING};

    for (const uct_addon_t *addon = uct_addons(); addon != NULL; addon = addon->next) {
        doctor_report(verdicts[addon->state], "add-ons",
                      (addon->state == UCT_ADDON_BROKEN)
                          ? "build it again for this Weft, or remove it"
                          : NULL,
                      "%s is %s%s", addon->path,
                      (addon->state == UCT_ADDON_LOADED) ? "loaded, as " : "skipped: ",
                      (addon->state == UCT_ADDON_LOADED) ? addon->name : addon->reason);
    }
}

static void doctor_check_descriptors(long num_peers)
{
    unsigned long long needed = num_peers + DOCTOR_SPARE_DESCRIPTORS;
    struct rlimit      limit;
    char              *remedy;

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur >= needed) {
        doctor_report(DOCTOR_OK, "descriptors", NULL,
                      "the limit of %llu is enough for about %llu peers",
                      (unsigned long long)limit.rlim_cur,
                      (unsigned long long)limit.rlim_cur - DOCTOR_SPARE_DESCRIPTORS);
        return;
    }

    remedy =
        (limit.rlim_max >= needed)
            ? tool_format("run 'ulimit -n %llu' before the job", (unsigned long long)limit.rlim_max)
            : tool_format(
                  "have the hard limit of %llu raised (nofile, LimitNOFILE) " DOCTOR_LIMITS_HINT,
                  (unsigned long long)limit.rlim_max);
    doctor_report(DOCTOR_FAULT, "descriptors", remedy,
                  "a process may open %llu files, but needs about %llu for %ld peers (--peers)",
                  (unsigned long long)limit.rlim_cur, needed, num_peers);
    free(remedy);
}

/* Only RDMA locks memory. */
static void doctor_check_locked_memory(int has_rdma)
{
    struct rlimit limit;
    char          size[32];

    getrlimit(RLIMIT_MEMLOCK, &limit);
    ucs_memunits_to_str(limit.rlim_cur, size, sizeof(size));
    if (limit.rlim_cur == RLIM_INFINITY) {
        doctor_report(DOCTOR_OK, "locked memory", NULL, "there is no limit");
    } else if (!has_rdma) {
        doctor_report(DOCTOR_OK, "locked memory", NULL, "the limit of %s matters only to RDMA",
                      size);
    } else {
        doctor_report(
            DOCTOR_WARNING, "locked memory",
            "run 'ulimit -l unlimited' before the job; if that is refused, have the hard "
            "limit lifted (memlock, LimitMEMLOCK) " DOCTOR_LIMITS_HINT,
            "a process may lock %s, and RDMA locks its buffers and each long message in flight",
            size);
    }
}

void doctor_check_limits(long num_peers, int has_rdma)
{
    doctor_check_descriptors(num_peers);
    doctor_check_locked_memory(has_rdma);
}
