/* Memory regions. */
#ifndef FAB_MR_H
#define FAB_MR_H

#include <fabric/base/objects.h>
#include <ucp/session/op.h>

extern struct fi_ops_mr fab_mr_ops;

/* Counts an access on the counter of its region, if that has one. Inside the poller. */
void fab_mr_count(const ucp_access_t *access);

/* An endpoint has been given a counter for these events. If FI_REMOTE_READ or FI_REMOTE_WRITE is
 * among them, local peers leave such accesses to the domain's progress from now on. */
void fab_mr_count_all(fab_domain_t *domain, uint64_t flags);

#endif
