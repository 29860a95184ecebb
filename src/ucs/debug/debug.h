/* Signals. A runtime with handlers of its own, such as the JVM, asks UCX to remove those that it
 * installed. Weft installs none for faults, so there is nothing to remove. */
#ifndef UCS_DEBUG_DEBUG_H
#define UCS_DEBUG_DEBUG_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

void ucs_debug_disable_signal(int signum);
void ucs_debug_disable_signals(void);

END_C_DECLS

#endif
