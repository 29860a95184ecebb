/* The small library by which `weft run` brings libfabric programs to Weft. libfabric loads it as
 * the provider "tcp" (stand_in.c), and the loader puts it before libfabric's fi_getinfo()
 * (preload.c). Every process under `weft run` maps it, so it needs only libc. Thread-safe. */
#ifndef FAB_RUN_H
#define FAB_RUN_H

/* Whether libfabric has loaded the stand-in, and so has Weft to offer. */
int fab_stand_in_is_loaded(void);

/* Tells the user, once, if FI_PROVIDER decides in place of `weft run`. */
void fab_run_explain_choice(void);

#endif
