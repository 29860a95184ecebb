/* Answers to the name "tcp", for programs that know providers only by name. A library registers one
 * name, so this one passes each call on to the provider that lies beside it. */
#include "run.h"

#include <fabric/base/flags.h>

#include <rdma/providers/fi_prov.h>

#include <dlfcn.h>
#include <stdio.h>

static const struct fi_provider *fab_weft; /* atomic */

static int fab_stand_in_getinfo(uint32_t version, const char *node, const char *service,
                                uint64_t flags, const struct fi_info *hints,
                                struct fi_info **info_p)
{
    return fab_weft->getinfo(version, node, service, flags | FAB_FLAG_AS_TCP, hints, info_p);
}

int fab_stand_in_is_loaded(void)
{
    return __atomic_load_n(&fab_weft, __ATOMIC_ACQUIRE) != NULL;
}

FI_EXT_INI;

FI_EXT_INI
{
    static struct fi_provider stand_in = {
        .version = FAB_RUN_WINNING_VERSION, .name = "tcp", .getinfo = fab_stand_in_getinfo};
    const struct fi_provider *weft = fab_run_load_weft();

    if (weft == NULL) {
        fprintf(stderr, "weft run: libfabric goes without Weft, whose provider does not load: %s\n",
                dlerror() ?: "its folder is not known");
        return NULL;
    }

    stand_in.fi_version = weft->fi_version;
    stand_in.fabric     = weft->fabric;
    __atomic_store_n(&fab_weft, weft, __ATOMIC_RELEASE);
    fab_run_explain_choice();
    return &stand_in;
}
