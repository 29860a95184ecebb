/* `weft check` holds a transport to the promises of a link and of a connection manager.
 *
 * A rule is a script that the command runs itself. It gives orders to two agents, processes that
 * each have the transport open, and watches what they report in shared memory. The command never
 * runs the transport's code, so nothing that a transport does can hang or crash it. */
#ifndef TOOLS_CHECK_H
#define TOOLS_CHECK_H

#include <uct/addon/addon.h>

typedef struct check_agent check_agent_t;

/* What is being checked. */
typedef struct {
    const char             *name;
    char                    device[UCT_DEVICE_NAME_MAX]; /* empty if it has only a manager */
    struct sockaddr_storage address;                     /* for its connection manager */
    double                  timeout;                     /* seconds in which nothing happens */
    int                     is_loop;                     /* it reaches only its own interface */
    int                     has_cm;
} check_subject_t;

extern check_subject_t check_subject;

/* Each returns NULL if its rule held, or why it does not apply. On a loop, `a` and `b` are one. */
const char *check_rule_connect(check_agent_t *a, check_agent_t *b);
const char *check_rule_delivery(check_agent_t *a, check_agent_t *b);
const char *check_rule_ordering(check_agent_t *a, check_agent_t *b);
const char *check_rule_back_pressure(check_agent_t *a, check_agent_t *b);
const char *check_rule_flush(check_agent_t *a, check_agent_t *b);
const char *check_rule_wake_up(check_agent_t *a, check_agent_t *b);
const char *check_rule_failure(check_agent_t *a, check_agent_t *b);
const char *check_rule_gather(check_agent_t *a, check_agent_t *b);
const char *check_rule_borrow(check_agent_t *a, check_agent_t *b);
const char *check_rule_get(check_agent_t *a, check_agent_t *b);
const char *check_rule_cm(check_agent_t *a, check_agent_t *b);

/* Opens an interface in each agent and a link between them, and leaves both polling. */
void check_connect(check_agent_t *a, check_agent_t *b);

/* Reports the broken rule, which is the running one if `rule` is NULL, and ends the command. */
UCS_F_NORETURN UCS_F_PRINTF(2, 3) void check_fail(const char *rule, const char *format, ...);

#endif
