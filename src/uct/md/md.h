/* A component's one memory domain, as UCT's API has it. Its memory handles are those of
 * registration.h. Any thread may use it. */
#ifndef UCT_MD_H
#define UCT_MD_H

#include "registration.h"

BEGIN_C_DECLS

/* A remote key, for a component with segments: the wire version, the component's wire id, the
 * segment's address in its owner (0 for memory that is not one), and the component's own key. */
enum {
    UCT_RKEY_VERSION   = 0,
    UCT_RKEY_COMPONENT = 1,
    UCT_RKEY_ADDRESS   = 2,
    UCT_RKEY_SEGMENT   = 10,
    UCT_RKEY_SIZE      = UCT_RKEY_SEGMENT + UCT_SEGMENT_KEY_SIZE
};

struct uct_md {
    const uct_component_t *component;
    void                  *config; /* of the same kind as the component's interface config */
};

/* UCS_ERR_NO_DEVICE, logged: the domain's transport has another name, or no such device. */
ucs_status_t uct_md_check_resource(uct_md_h md, const char *tl_name, const char *dev_name);

END_C_DECLS

#endif
