/* The parts of `weft info`. Each prints one section, with the labels that scripts look for in the
 * output of UCX's ucx_info. */

#ifndef TOOLS_INFO_INFO_H
#define TOOLS_INFO_INFO_H

#include <tools/tool.h>
#include <ucp/api/ucp.h>

/* Which of UCP's objects to make and describe, and how. */
typedef struct {
    int      shows_context;
    int      shows_worker;
    int      shows_ep;
    int      has_other_peer; /* the endpoint leads to a second worker */
    int      handles_errors;
    uint64_t features;
    long     num_eps, num_ppn; /* estimates, or 0 */
} info_objects_t;

/* Fails unless the status is UCS_OK. */
void info_check(ucs_status_t status, const char *action);

void info_print_version(void);
void info_print_build(void);
void info_print_system(void);

/* Of one transport, or of all if that is NULL. */
void info_print_devices(const char *transport);
void info_print_addons(void);

/* `flags` are those of ucs_config_parser_print_opts(), and `filter` may be NULL. */
void info_print_settings(unsigned flags, const char *filter);
void info_print_reference(void);

void info_print_objects(const info_objects_t *objects);

#endif
