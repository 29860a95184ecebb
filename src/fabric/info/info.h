/* Discovery: what the provider offers, and whether a program's attributes fit it. Thread-safe. */
#ifndef FAB_INFO_H
#define FAB_INFO_H

#include <fabric/base/objects.h>

int fab_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                const struct fi_info *hints, struct fi_info **info_p);

/* Refuses NULL, and attributes that no kind of endpoint meets. */
int fab_info_check(uint32_t version, const struct fi_info *info);

/* Whether attributes that passed fab_info_check() describe an endpoint for raw datagrams. */
int fab_info_is_raw(const struct fi_info *info);

#endif
