/* The installation of UCX that a preloaded Weft stands in for. Thread-safe. */
#ifndef UCS_CONFIG_DISPLACED_H_
#define UCS_CONFIG_DISPLACED_H_

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* The folder with the settings of the UCX that this process would otherwise have loaded; or empty,
 * if there is no such UCX or Weft is not preloaded. It is looked for once, and nothing is loaded.
 */
const char *ucs_config_displaced_directory(void);

END_C_DECLS

#endif
