/* An agent is a child process that opens the transport and does as it is told. Its record is in
 * memory that the command and both agents share. */
#ifndef TOOLS_CHECK_AGENT_H
#define TOOLS_CHECK_AGENT_H

#include "manager.h"
#include "node.h"

/* What an agent does between orders. */
typedef enum {
    CHECK_STILL, /* makes no call, like a program that computes */
    CHECK_POLL,
    CHECK_SLEEP /* calls progress only when a descriptor says so */
} check_mode_t;

/* Runs in the agent. A forked child has the command's functions at the same addresses. */
typedef void (*check_order_t)(check_agent_t *self, long arg);

struct check_agent {
    /* The command's. */
    check_agent_t       *peer;
    pid_t                pid;  /* 0 once it has ended */
    int                  bell; /* an eventfd, rung for each order */
    _Atomic check_mode_t mode;
    check_order_t        order;
    long                 arg;
    atomic_uint          orders_given;

    /* The agent's. */
    atomic_uint         orders_done;
    atomic_int          is_asleep;
    atomic_ulong        events; /* grows as anything is achieved */
    const char *_Atomic call;   /* the transport's operation that is running, or NULL */
    atomic_int          has_fault;
    const char         *fault_rule;
    char                fault[512];
    check_node_t        node;
    check_manager_t     manager;
};

/* For the command. Any of these may end it through check_fail(). */

/* Starts two agents, which are still, or one that is its own peer. */
void check_agents_start(int is_loop, check_agent_t **a_p, check_agent_t **b_p);

/* Has them close what they have open, and waits for their exit. */
void check_agents_finish(void);

void check_agents_kill(void);
void check_agent_kill(check_agent_t *agent);

/* Stops the agent's process for a while. */
void check_agent_suspend(check_agent_t *agent, double seconds);

/* The first waits until the order is carried out. The second does so only before the next. */
void check_order(check_agent_t *agent, check_order_t order, long arg);
void check_order_and_go_on(check_agent_t *agent, check_order_t order, long arg);

void check_set_mode(check_agent_t *agent, check_mode_t mode);

/* Lets time pass, while watching for faults. */
void check_pause(double seconds);

typedef struct {
    ucs_time_t    deadline;
    unsigned long events;
} check_wait_t;

/* Pauses briefly. Returns 0 once the agents have achieved nothing for the whole timeout. */
int check_wait_on(check_wait_t *wait);

/* Waits for a condition, or fails with the rule and message that follow it. */
#define CHECK_AWAIT(_condition, ...)                 \
    for (check_wait_t _wait = {0}; !(_condition);) { \
        if (!check_wait_on(&_wait)) {                \
            check_fail(__VA_ARGS__);                 \
        }                                            \
    }

/* For an agent, on any of its threads: reports a broken rule, and waits to be killed. */
UCS_F_NORETURN UCS_F_PRINTF(3, 4) void check_fault(check_agent_t *self, const char *rule,
                                                   const char *format, ...);

#endif
