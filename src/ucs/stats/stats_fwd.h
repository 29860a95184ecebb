/* The statistics types that other headers refer to without looking inside. */

#ifndef UCS_STATS_STATS_FWD_H
#define UCS_STATS_STATS_FWD_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef uint64_t               ucs_stats_counter_t;
typedef struct ucs_stats_class ucs_stats_class_t;
typedef struct ucs_stats_node  ucs_stats_node_t;

/* The node that all others descend from. */
ucs_stats_node_t *ucs_stats_get_root(void);

END_C_DECLS

#endif
