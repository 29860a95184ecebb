/* Accounts, by name, for memory that a program allocates by its own means. Each change is logged at
 * the debug level with the totals of its name. Any thread may call these functions. */
#ifndef UCS_MEMTRACK_H_
#define UCS_MEMTRACK_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>

BEGIN_C_DECLS

/* NULL is ignored. A block that is reported again replaces its earlier record. */
void ucs_memtrack_allocated(void *ptr, size_t size, const char *name);

/* A block that was never reported is ignored. */
void ucs_memtrack_releasing(void *ptr);

/* malloc and free, with those reports. */
void *ucs_malloc(size_t size, const char *name);
void  ucs_free(void *ptr);

END_C_DECLS

#endif
