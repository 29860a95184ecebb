/* The small library by which `weft run` brings libfabric programs to Weft. libfabric loads it as
 * the provider "tcp" (stand_in.c), and the loader puts it before libfabric's fi_getinfo()
 * (preload.c). Every process under `weft run` maps it, so it needs only libc. A second
 * library (first.c) serves the programs that pass the preloaded one by. Thread-safe. */
#ifndef FAB_RUN_H
#define FAB_RUN_H

#include <rdma/providers/fi_prov.h>

/* Of two providers with one name, libfabric keeps the one with the higher version. */
#define FAB_RUN_WINNING_VERSION FI_VERSION(9999, 0)

/* The provider that lies beside this library. NULL, with the cause in dlerror(), if it cannot be
 * loaded. */
const struct fi_provider *fab_run_load_weft(void);

/* The user's FI_PROVIDER; or NULL if that is not set, or only rules out others. */
const char *fab_run_users_choice(void);

int fab_run_names_provider(const struct fi_info *hints);

/* Whether this thread is inside the preloaded fi_getinfo(). Exported, for the second library. */
int fab_run_is_choosing(void);

/* Whether libfabric has loaded the stand-in, and so has Weft to offer. */
int fab_stand_in_is_loaded(void);

/* Tells the user, once, if FI_PROVIDER decides in place of `weft run`. */
void fab_run_explain_choice(void);

#endif
