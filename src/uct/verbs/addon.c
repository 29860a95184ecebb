/* Makes the RDMA components an add-on of the shared library. */
#include "components.h"

#include <uct/addon/addon.h>

UCT_ADDON(UCT_VERBS_DEVICE_FILES, &uct_rc_verbs_component, &uct_rdmacm_component);
