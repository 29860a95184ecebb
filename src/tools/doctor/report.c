/* Collects the findings. As text they are printed when made, since some checks take seconds; as
 * JSON, all at the end. */

#include "doctor.h"

#include <ucs/sys/sys.h>

#include <stdlib.h>

static const char *doctor_verdict_names[] = {[DOCTOR_OK]      = "ok",
                                             [DOCTOR_NOTE]    = "note",
                                             [DOCTOR_WARNING] = "warning",
                                             [DOCTOR_FAULT]   = "fault",
                                             NULL};

static struct {
    int      as_json;
    json_t  *findings;
    json_t  *heading; /* the host whose name was printed last */
    unsigned counts[DOCTOR_FAULT + 1];
} doctor_state;

json_t *doctor_text(const char *text)
{
    char   *copy    = tool_format("%s", text);
    json_t *string  = json_string(text);
    int     is_utf8 = (string != NULL);

    for (unsigned char *p = (unsigned char *)copy; *p != '\0'; ++p) {
        if ((*p < ' ') || (*p == 0x7f) || ((*p > 0x7f) && !is_utf8)) {
            *p = (*p == '\n') ? ' ' : '?';
        }
    }

    json_decref(string);
    string = json_string(copy);
    free(copy);
    return string;
}

void doctor_report_start(int as_json)
{
    doctor_state.as_json  = as_json;
    doctor_state.findings = json_array();
}

static const char *doctor_member(const json_t *finding, const char *key)
{
    return json_string_value(json_object_get(finding, key));
}

static void doctor_report_print(const json_t *finding)
{
    if (!json_equal(doctor_state.heading, json_object_get(finding, "host"))) {
        printf("%sOn %s:\n", (doctor_state.heading != NULL) ? "\n" : "",
               doctor_member(finding, "host"));
        doctor_state.heading = json_object_get(finding, "host");
    }

    printf("  %-8s %s: %s\n", doctor_member(finding, "status"), doctor_member(finding, "check"),
           doctor_member(finding, "detail"));
    if (doctor_member(finding, "remedy") != NULL) {
        printf("  %-8s Remedy: %s\n", "", doctor_member(finding, "remedy"));
    }
    tool_flush();
}

static void doctor_report_add(const char *host, doctor_verdict_t verdict, const char *check,
                              const char *detail, const char *remedy)
{
    json_t *finding = json_pack("{so ss so so so}", "host", doctor_text(host), "status",
                                doctor_verdict_names[verdict], "check", doctor_text(check),
                                "detail", doctor_text(detail), "remedy",
                                (remedy != NULL) ? doctor_text(remedy) : json_null());

    if (json_array_append_new(doctor_state.findings, finding) != 0) {
        tool_fail("out of memory");
    }
    ++doctor_state.counts[verdict];
    if (!doctor_state.as_json) {
        doctor_report_print(finding);
    }
}

void doctor_report(doctor_verdict_t verdict, const char *check, const char *remedy,
                   const char *format, ...)
{
    char    detail[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(detail, sizeof(detail), format, args);
    va_end(args);
    doctor_report_add(ucs_get_host_name(), verdict, check, detail, remedy);
}

json_t *doctor_report_findings(void)
{
    return doctor_state.findings;
}

int doctor_report_merge(json_t *findings)
{
    const char *host, *status, *check, *detail;
    json_t     *finding;
    ssize_t     verdict;
    size_t      i;

    json_array_foreach (findings, i, finding) {
        if (json_unpack(finding, "{ss ss ss ss}", "host", &host, "status", &status, "check", &check,
                        "detail", &detail) != 0) {
            return 0;
        }

        verdict = ucs_string_find_in_list(status, doctor_verdict_names, 1);
        if (verdict < 0) {
            return 0;
        }
        doctor_report_add(host, verdict, check, detail, doctor_member(finding, "remedy"));
    }
    return json_is_array(findings);
}

void doctor_report_finish(void)
{
    unsigned         faults   = doctor_state.counts[DOCTOR_FAULT];
    unsigned         warnings = doctor_state.counts[DOCTOR_WARNING];
    doctor_verdict_t verdict  = (faults > 0)     ? DOCTOR_FAULT
                                : (warnings > 0) ? DOCTOR_WARNING
                                                 : DOCTOR_OK;

    if (doctor_state.as_json) {
        json_dumpf(json_pack("{ss ss sO}", "version", PACKAGE_VERSION, "status",
                             doctor_verdict_names[verdict], "findings", doctor_state.findings),
                   stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        printf("\n%u fault%s, %u warning%s\n", faults, (faults == 1) ? "" : "s", warnings,
               (warnings == 1) ? "" : "s");
    }

    tool_flush();
    exit((faults > 0) ? DOCTOR_EXIT_FAULT : (warnings > 0) ? DOCTOR_EXIT_WARNING : 0);
}
