/* Flags of fi_getinfo() that no program passes. */
#ifndef FAB_FLAGS_H
#define FAB_FLAGS_H

#include <stdint.h>

/* Marks the calls of ofi_rxm and ofi_rxd, which look for a provider to lie on. The value is the
 * same in libfabric 1.17 and 2.6, but not public. */
#define FAB_FLAG_FOR_LAYERING (UINT64_C(1) << 59)

/* Marks any call that libfabric makes for itself. */
#define FAB_FLAGS_INTERNAL (UINT64_C(0xf) << 58)

/* Weft's own: the call has come through the stand-in for tcp (run/stand_in.c). */
#define FAB_FLAG_AS_TCP (UINT64_C(1) << 63)

#endif
