/* The requests to leave signals alone, which hold without any work. */
#include <ucs/debug/debug.h>

void ucs_debug_disable_signal(int signum)
{
}

void ucs_debug_disable_signals(void)
{
}
