/* The host's identity, for clients. Thread-safe. */
#ifndef UCS_SYS_UID_H
#define UCS_SYS_UID_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>

BEGIN_C_DECLS

/* Equal in all processes under one running kernel. */
uint64_t ucs_get_system_id(void);

END_C_DECLS

#endif
