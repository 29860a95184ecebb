/* Domains, from which every object but the fabric's own is opened. */
#ifndef FAB_DOMAIN_H
#define FAB_DOMAIN_H

#include <fabric/base/objects.h>

int fab_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain_p,
                    void *context);

#endif
