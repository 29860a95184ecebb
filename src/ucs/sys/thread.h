/* Starts the library's own threads. */
#ifndef UCS_SYS_THREAD_H
#define UCS_SYS_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create(), for a thread that leaves the program's signals to the program's threads. Faults
 * stay open, as a blocked one would kill the process without running its handler. */
static inline int ucs_thread_start(pthread_t *thread_p, void *(*run)(void *), void *arg)
{
    sigset_t blocked, saved;
    int      err;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);

    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    err = pthread_create(thread_p, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return err;
}

#endif
