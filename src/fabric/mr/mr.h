/* Memory regions. */
#ifndef FAB_MR_H
#define FAB_MR_H

#include <fabric/base/objects.h>
#include <ucp/session/op.h>

extern struct fi_ops_mr fab_mr_ops;

/* Counts an access on the counter of its region, if that has one. Inside the poller. */
void fab_mr_count(const ucp_access_t *access);

#endif
