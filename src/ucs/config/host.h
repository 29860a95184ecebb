/* The facts about this host that a section of ucx.conf can depend on. Any thread may ask. */
#ifndef UCS_CONFIG_HOST_H_
#define UCS_CONFIG_HOST_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>

BEGIN_C_DECLS

/* Writes the "CPU vendor", "CPU model" or "Product name", which may be "unknown", and returns 1.
 * Returns 0 for any other name. */
int ucs_config_host_property(const char *name, char *buf, size_t max);

END_C_DECLS

#endif
