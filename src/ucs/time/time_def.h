/* The type of instants and intervals. */

#ifndef UCS_TIME_TIME_DEF_H
#define UCS_TIME_TIME_DEF_H

#include <ucs/sys/compiler_def.h>

/* Ticks of the library's monotonic clock. */
typedef unsigned long ucs_time_t;

#endif
