/* Makes the RDMA components an add-on of the shared library. */
#include "rdma.h"

#include "addon.h"

UCT_ADDON(UCT_VERBS_DEVICE_FILES, &uct_rc_verbs_component, &uct_rdmacm_component);
