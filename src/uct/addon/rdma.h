/* The components on libibverbs and librdmacm. */
#ifndef UCT_ADDON_RDMA_H
#define UCT_ADDON_RDMA_H

#include <uct/components.h>

BEGIN_C_DECLS

/* Where nothing matches this, the host has no adapter that a process could open. */
#define UCT_VERBS_DEVICE_FILES "/dev/infiniband/uverbs*"

extern uct_component_t uct_rc_verbs_component, uct_rdmacm_component;

END_C_DECLS

#endif
