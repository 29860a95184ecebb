/* Starts agents, passes orders to them, and notices one that has crashed or is stuck. */
#include "agent.h"

#include <tools/tool.h>

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHECK_AGENTS = 2, CHECK_SPINS = 100, CHECK_NAP_USEC = 50, CHECK_GLANCE_USEC = 200 };

static check_agent_t *check_agents;

/* The agent's side. */

void check_fault(check_agent_t *self, const char *rule, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(self->fault, sizeof(self->fault), format, args);
    va_end(args);
    self->fault_rule = rule;
    self->has_fault  = 1;
    for (;;) {
        pause();
    }
}

static void check_agent_obey(check_agent_t *self)
{
    if (self->orders_done != self->orders_given) {
        self->order(self, self->arg);
        ++self->orders_done;
    }
}

/* Returns whether `fd`, which may be -1, is readable. */
static int check_agent_listen(check_agent_t *self, int fd)
{
    struct pollfd fds[] = {{self->bell, POLLIN, 0}, {fd, POLLIN, 0}};
    eventfd_t     rings;

    poll(fds, ucs_static_array_size(fds), -1);
    eventfd_read(self->bell, &rings);
    check_agent_obey(self);
    return fds[1].revents != 0;
}

/* An order does not end the sleep: it stands for a call that another thread makes meanwhile. */
static void check_agent_sleep(check_agent_t *self)
{
    struct pollfd event = {self->node.worker->wakeup.fd, POLLIN, 0};

    self->is_asleep = (poll(&event, 1, 0) == 0);
    while (self->is_asleep && (self->mode == CHECK_SLEEP) && !check_agent_listen(self, event.fd)) {
    }
    self->is_asleep = 0;
}

static UCS_F_NORETURN void check_agent_main(check_agent_t *self)
{
    for (unsigned idle = 0;; check_agent_obey(self)) {
        check_mode_t mode = self->mode;

        if (mode == CHECK_STILL) {
            check_agent_listen(self, -1);
        } else if (check_node_progress(self) > 0) {
            idle = 0;
        } else if ((mode == CHECK_SLEEP) && check_node_arm(self)) {
            check_agent_sleep(self);
        } else if (++idle > CHECK_SPINS) {
            usleep(CHECK_NAP_USEC); /* the peer may need this core */
        }
    }
}

static void check_agent_change_mode(check_agent_t *self, long mode)
{
    self->mode = mode;
}

static void check_agent_exit(check_agent_t *self, long unused)
{
    check_manager_close(self);
    check_node_close(self, 0);
    exit(0);
}

/* The command's side. */

static void check_agent_start(check_agent_t *agent, check_agent_t *peer)
{
    pid_t pid;

    agent->peer = peer;
    agent->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (agent->bell < 0) {
        tool_fail("cannot create an eventfd: %m");
    }

    pid = tool_fork();
    if (pid == 0) {
        check_agent_main(agent);
    }
    agent->pid = pid;
}

void check_agents_start(int is_loop, check_agent_t **a_p, check_agent_t **b_p)
{
    check_agents = tool_share(CHECK_AGENTS * sizeof(*check_agents));

    *a_p = &check_agents[0];
    *b_p = &check_agents[!is_loop];
    check_agent_start(*a_p, *b_p);
    if (!is_loop) {
        check_agent_start(*b_p, *a_p);
    }
}

static void check_agent_forget(check_agent_t *agent)
{
    agent->pid = 0;
    close(agent->bell);
}

void check_agent_kill(check_agent_t *agent)
{
    if (agent->pid != 0) {
        kill(agent->pid, SIGKILL);
        waitpid(agent->pid, NULL, 0);
        check_agent_forget(agent);
    }
}

void check_agents_kill(void)
{
    for (unsigned i = 0; (check_agents != NULL) && (i < CHECK_AGENTS); ++i) {
        check_agent_kill(&check_agents[i]);
    }
}

void check_agent_suspend(check_agent_t *agent, double seconds)
{
    kill(agent->pid, SIGSTOP);
    check_pause(seconds);
    kill(agent->pid, SIGCONT);
}

static const char *check_agent_place(const check_agent_t *agent)
{
    const char *call = agent->call;

    return (call != NULL) ? call : "the background";
}

static void check_agent_reap(check_agent_t *agent, int wait_options)
{
    int status;

    if ((agent->pid == 0) || (waitpid(agent->pid, &status, wait_options) != agent->pid) ||
        WIFSTOPPED(status)) {
        return;
    }

    check_agent_forget(agent);
    if (WIFSIGNALED(status)) {
        check_fail(NULL, "the process crashed in %s: %s", check_agent_place(agent),
                   strsignal(WTERMSIG(status)));
    }
    if ((agent->order != check_agent_exit) || (WEXITSTATUS(status) != 0)) {
        check_fail(NULL, "the process exited with status %d in %s", WEXITSTATUS(status),
                   check_agent_place(agent));
    }
}

static void check_agent_inspect(check_agent_t *agent)
{
    if (!agent->has_fault) {
        check_agent_reap(agent, WNOHANG);
        return;
    }

    /* The fault may come of the peer's crash, which closes its links before waitpid() tells of it.
     * A peer that is told to stop either does so or ends. */
    if (agent->peer->pid != 0) {
        kill(agent->peer->pid, SIGSTOP);
        check_agent_reap(agent->peer, WUNTRACED);
    }
    check_fail(agent->fault_rule, "%s", agent->fault);
}

static void check_glance(void)
{
    usleep(CHECK_GLANCE_USEC);
    for (unsigned i = 0; i < CHECK_AGENTS; ++i) {
        check_agent_inspect(&check_agents[i]);
    }
}

void check_pause(double seconds)
{
    ucs_time_t end = ucs_time_now() + ucs_time_from_sec(seconds);

    do {
        check_glance();
    } while (ucs_time_now() < end);
}

int check_wait_on(check_wait_t *wait)
{
    unsigned long events = check_agents[0].events + check_agents[1].events;

    if ((wait->deadline == 0) || (events != wait->events)) {
        *wait = (check_wait_t){ucs_time_now() + ucs_time_from_sec(check_subject.timeout), events};
    } else if (ucs_time_now() > wait->deadline) {
        return 0;
    }

    check_glance();
    return 1;
}

static void check_agent_await_obedience(check_agent_t *agent)
{
    CHECK_AWAIT((agent->orders_done == agent->orders_given) || (agent->pid == 0), NULL,
                "%s does not return", check_agent_place(agent));
}

void check_order_and_go_on(check_agent_t *agent, check_order_t order, long arg)
{
    check_agent_await_obedience(agent);
    agent->order = order;
    agent->arg   = arg;
    ++agent->orders_given;
    eventfd_write(agent->bell, 1);
}

void check_order(check_agent_t *agent, check_order_t order, long arg)
{
    check_order_and_go_on(agent, order, arg);
    check_agent_await_obedience(agent);
}

void check_set_mode(check_agent_t *agent, check_mode_t mode)
{
    check_order(agent, check_agent_change_mode, mode);
}

void check_agents_finish(void)
{
    for (unsigned i = 0; i < CHECK_AGENTS; ++i) {
        check_agent_inspect(&check_agents[i]);
        check_agents[i].node.may_end = 1;
    }
    for (unsigned i = 0; i < CHECK_AGENTS; ++i) {
        if (check_agents[i].pid != 0) {
            check_order(&check_agents[i], check_agent_exit, 0);
        }
    }
    munmap(check_agents, CHECK_AGENTS * sizeof(*check_agents));
    check_agents = NULL;
}
