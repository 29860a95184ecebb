/* Puts Weft's entries first for a program that passes the preloaded fi_getinfo() by, since it finds
 * that function with dlsym() or has libfabric linked in.
 *
 * libfabric asks its providers in a fixed order of names, which starts with "efa". So this library
 * registers under that name, at the cost of hiding the real one. libfabric labels entries with the
 * name that the provider has after it has answered, and by then that is "weft". */
#include "run.h"

#include <fabric/base/flags.h>

#include <rdma/fi_errno.h>

#include <dlfcn.h>

static const struct fi_provider *fab_weft;
static struct fi_provider        fab_first;

static int fab_first_is_needed(void)
{
    int (*is_choosing)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "fab_run_is_choosing");

    return (is_choosing == NULL) || !is_choosing();
}

static int fab_first_getinfo(uint32_t version, const char *node, const char *service,
                             uint64_t flags, const struct fi_info *hints, struct fi_info **info_p)
{
    if ((flags & FAB_FLAGS_INTERNAL) || fab_run_names_provider(hints) || !fab_first_is_needed()) {
        return -FI_ENODATA;
    }

    __atomic_store_n(&fab_first.name, fab_weft->name, __ATOMIC_RELAXED);
    __atomic_store_n(&fab_first.version, fab_weft->version, __ATOMIC_RELAXED);
    return fab_weft->getinfo(version, node, service, flags, hints, info_p);
}

FI_EXT_INI;

FI_EXT_INI
{
    if ((fab_run_users_choice() != NULL) || !fab_first_is_needed() ||
        ((fab_weft = fab_run_load_weft()) == NULL)) {
        return NULL;
    }

    fab_first = (struct fi_provider){.version    = FAB_RUN_WINNING_VERSION,
                                     .fi_version = fab_weft->fi_version,
                                     .name       = "efa",
                                     .getinfo    = fab_first_getinfo,
                                     .fabric     = fab_weft->fabric};
    return &fab_first;
}
