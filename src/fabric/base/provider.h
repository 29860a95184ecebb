/* The provider as libfabric knows it, and the log that FI_LOG_LEVEL controls. Thread-safe. */
#ifndef FAB_PROVIDER_H
#define FAB_PROVIDER_H

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <errno.h>

/* Of the provider, its one fabric, and the domain that spans every interface. */
#define FAB_NAME "weft"

extern struct fi_provider fab_provider;

/* Sends the engine's messages to libfabric's log from now on. Call it once. */
void fab_log_start(void);

/* Data is about to move. To be opened says less, as Open MPI opens endpoints that it never uses. */
void fab_record_usage(void);

/* _subsys is an fi_log_subsys, such as FI_LOG_AV. The line's end is added here. */
#define fab_warn(_subsys, _format, ...) FI_WARN(&fab_provider, _subsys, _format "\n", ##__VA_ARGS__)
#define fab_info_log(_subsys, _format, ...) \
    FI_INFO(&fab_provider, _subsys, _format "\n", ##__VA_ARGS__)

#endif
