/* The parts of `weft doctor`. Each check adds findings to one report. Paths are tried through UCP's
 * public calls and with the user's settings, so what fails here fails for a program too.
 *
 * The command is short-lived, and frees only what it makes again and again. */

#ifndef TOOLS_DOCTOR_DOCTOR_H
#define TOOLS_DOCTOR_DOCTOR_H

#include <tools/tool.h>
#include <ucp/api/ucp.h>
#include <uct/md/component.h>

#include <jansson.h>

/* In rising order of gravity. */
typedef enum {
    DOCTOR_OK,
    DOCTOR_NOTE,
    DOCTOR_WARNING, /* jobs run, but slower or with less than they might have */
    DOCTOR_FAULT    /* jobs may fail, or do not run as asked */
} doctor_verdict_t;

enum { DOCTOR_EXIT_FAULT = TOOL_EXIT_FAILURE, DOCTOR_EXIT_WARNING = 3 };

/* The report: report.c */

void doctor_report_start(int as_json);

/* `remedy` is NULL if none is called for. */
UCS_F_PRINTF(4, 5)
void doctor_report(doctor_verdict_t verdict, const char *check, const char *remedy,
                   const char *format, ...);

/* This host's findings so far, and the way in for another's. The second returns whether they are
 * well formed. */
json_t *doctor_report_findings(void);
int     doctor_report_merge(json_t *findings);

/* Prints the rest, and exits with the status that the findings call for. */
UCS_F_NORETURN void doctor_report_finish(void);

/* Any bytes, as a string that is safe to print. */
json_t *doctor_text(const char *text);

/* The library: library.c */

/* From here on the library's messages are kept, and printed only if UCX_LOG_LEVEL is raised. */
void doctor_log_capture(void);

/* Takes the messages so far, as pairs of level and text. */
json_t *doctor_log_take(void);

/* Takes them too, and gives those that tell of trouble as one text; or else `fallback`. */
char *doctor_log_explain(const char *fallback);

/* The same for warnings and errors alone; empty if there are none. */
char *doctor_log_warnings(void);

/* A context with the user's settings, and then with these changes: names and values in turn, to a
 * NULL name. */
ucs_status_t doctor_context_open(const char *const *changes, ucp_context_h *context_p);

/* Checks of this host: host.c, rdma.c, mpi.c, direct.c */

/* Returns the resources that a program would have, as pairs of transport and device. */
json_t *doctor_check_settings(void);

void doctor_check_addons(void);
void doctor_check_limits(long num_peers, int has_rdma);
void doctor_check_mpis(void);

/* Returns whether there is an adapter. */
int doctor_check_rdma(json_t *resources);

/* `outcome` is how the library says that it moves long messages. */
void doctor_judge_direct_copy(const char *outcome);

/* The conversation with the other side: talk.c */

typedef struct {
    int         fd;
    const char *peer;    /* for messages; NULL in the helper process, which reports nothing */
    int         timeout; /* in seconds, for one step of a trial */
} doctor_talk_t;

/* Returns whether the other side is this version of the command. */
int doctor_talk_hello(int fd, void *unused);

/* These take the message over, and give one to free. If the other side is lost, they end the
 * report with that fault. */
void    doctor_talk_send(const doctor_talk_t *talk, json_t *message);
json_t *doctor_talk_receive(const doctor_talk_t *talk);

/* Ends the report likewise, unless something that the other side sent is valid. */
void doctor_talk_require(const doctor_talk_t *talk, int is_valid);

/* How long the other side may take over anything, in seconds. */
int doctor_talk_patience(const doctor_talk_t *talk);

/* One path: trial.c */

typedef enum {
    DOCTOR_STEP_OPEN,
    DOCTOR_STEP_SHORT,
    DOCTOR_STEP_LONG,
    DOCTOR_STEP_DONE
} doctor_step_t;

typedef struct {
    doctor_step_t step; /* the one that failed, unless it is DONE */
    char detail[2048];  /* why it did; or else the lanes, a network's warnings, or how shared memory
                           moves long messages */
} doctor_outcome_t;

/* One side answers on a device, the other calls it, and both learn the outcome. With no
 * component and no device, the trial is of the lanes that a job would have. */
doctor_outcome_t doctor_trial_answer(const doctor_talk_t *talk, const uct_component_t *component,
                                     const char *device);
doctor_outcome_t doctor_trial_call(const doctor_talk_t *talk, const uct_component_t *component);

/* All paths: paths.c */

/* NULL stands for any transport, or any device. */
int doctor_has_resource(json_t *resources, const char *transport, const char *device);

/* Between two processes of this host. */
void doctor_check_local_paths(json_t *resources, int timeout);

/* Trades findings with the other host, and tries each path in both directions. */
void doctor_check_remote_paths(const doctor_talk_t *talk, json_t *resources, int is_server);

#endif
