/* The starting point of every table of public operations. */
#ifndef UCT_OPS_H
#define UCT_OPS_H

#include <uct/api/uct.h>

BEGIN_C_DECLS

/* Makes every operation refuse with UCS_ERR_UNSUPPORTED, or do nothing where it cannot say so.
 * The caller then sets those that it offers. */
void uct_iface_ops_init(uct_iface_ops_t *ops);

END_C_DECLS

#endif
