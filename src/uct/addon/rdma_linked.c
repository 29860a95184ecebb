/* Adds the RDMA components to a program that has a private copy of the engine, on the same
 * condition as the add-on. */
#include "rdma.h"

#include <glob.h>

void uct_components_extend(void)
{
    glob_t files;

    if (glob(UCT_VERBS_DEVICE_FILES, 0, NULL, &files) == 0) {
        uct_components_add(&uct_rc_verbs_component);
        uct_components_add(&uct_rdmacm_component);
    }
    globfree(&files);
}
