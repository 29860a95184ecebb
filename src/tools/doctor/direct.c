/* Tells why direct copy was refused, which the error of the system call does not. */

#include "doctor.h"

#include <stdlib.h>
#include <sys/prctl.h>

static const char *doctor_find_ptrace_obstacle(const char **remedy_p)
{
    if (strtol(tool_read_line("/proc/sys/kernel/yama/ptrace_scope"), NULL, 10) >= 2) {
        *remedy_p = "have kernel.yama.ptrace_scope set to 1; from 3, that takes a reboot";
        return "Yama forbids it, with kernel.yama.ptrace_scope at 2 or more";
    }
    if (prctl(PR_GET_SECCOMP) > 0) {
        *remedy_p = "allow process_vm_readv and process_vm_writev in the seccomp profile; for a "
                    "container, add the capability SYS_PTRACE";
        return "this process is under a seccomp filter";
    }
    if (prctl(PR_GET_DUMPABLE) != 1) {
        *remedy_p = "run programs that are readable, and not set-user-ID or set-group-ID";
        return "this process is not dumpable";
    }

    *remedy_p =
        "let the ranks ptrace each other in the SELinux or AppArmor policy, and use a kernel "
        "with CONFIG_CROSS_MEMORY_ATTACH";
    return "a security module or the kernel's build is the likely cause";
}

void doctor_judge_direct_copy(const char *outcome)
{
    const char *cause, *remedy;

    if (strncmp(outcome, "by direct copy", strlen("by direct copy")) == 0) {
        doctor_report(DOCTOR_OK, "direct copy", NULL, "long messages are copied once");
    } else if (strstr(outcome, "UCX_") != NULL) {
        doctor_report(DOCTOR_NOTE, "direct copy", NULL, "long messages are copied twice, %s",
                      outcome);
    } else {
        cause = doctor_find_ptrace_obstacle(&remedy);
        doctor_report(DOCTOR_WARNING, "direct copy", remedy,
                      "long messages are copied twice, %s; %s", outcome, cause);
    }
}
