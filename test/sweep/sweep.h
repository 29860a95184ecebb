/* A sweep runs a program's life again and again, and each time fails one more of the library's
 * calls for memory, a descriptor or a thread. A life gives up at its first error, and then closes
 * all that it has opened. */
#ifndef SWEEP_H
#define SWEEP_H

#include <stddef.h>

typedef struct {
    const char *name;
    const char *transports;

    /* Returns whether it met no error. */
    int (*run)(void);
} sweep_life_t;

/* Both end with an entry that has no name. */
extern const sweep_life_t sweep_ucp_lives[], sweep_fabric_lives[];

#define SWEEP_CHECK(_condition) \
    ((_condition) ? (void)0 : sweep_fail(__FILE__, __LINE__, #_condition))

_Noreturn void sweep_fail(const char *file, int line, const char *condition);

/* Calls count from here on. A life leaves out the start that another life has swept already. */
void sweep_begin(void);

/* Returns memory with a pattern that depends on `seed`, which is never refused. */
void *sweep_pattern(size_t length, unsigned seed);

/* faults.c */

/* Has the call with that number fail, counting from 1. */
void sweep_aim(unsigned number);

/* The function that has been made to fail, or NULL. */
const char *sweep_victim(void);

/* Bytes that have been mapped and not unmapped. */
long sweep_mapped(void);

#endif
