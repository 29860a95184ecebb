/* Facts about the host and the process. Thread-safe. */
#ifndef UCS_SYS_SYS_H
#define UCS_SYS_SYS_H

#include <ucs/sys/compiler_def.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* From the kernel, and fit for keys that must not be guessed. */
void ucs_random_bytes(void *buffer, size_t size);

/* Equal under one running kernel, whatever the container. */
uint64_t ucs_sys_host_id(void);

/* Equal where the host and the calling thread's network namespace are. */
uint64_t ucs_sys_net_id(void);

/* Random, never 0, and renewed by fork. */
uint64_t ucs_sys_process_id(void);

const char *ucs_get_host_name(void);

size_t ucs_get_page_size(void);

/* Gives madvise(2) a piece of advice on the pages that lie wholly within a range. */
void ucs_advise_pages(void *start, size_t length, int advice);

END_C_DECLS

#endif
