/* The engine's own settings, as opposed to those of its transports. */
#ifndef UCP_SETTINGS_H
#define UCP_SETTINGS_H

#include <ucs/config/parser.h>
#include <ucs/time/time_def.h>

BEGIN_C_DECLS

/* Sizes, or UCS_MEMUNITS_AUTO. */
typedef struct {
    size_t intra; /* within a host */
    size_t inter;
} ucp_threshold_t;

typedef struct {
    ucs_config_allow_list_t  transports;
    ucs_config_allow_list_t  net_devices;
    ucs_config_allow_list_t  shm_devices;
    int                      warns_of_missing;
    ucs_config_names_array_t managers;
    int                      leaves_cm_device;
    ucp_threshold_t          rndv_threshold;
    size_t                   unexpected_limit;
    unsigned long            envelope_limit;
    size_t                   am_assembly_limit;
    unsigned long            max_rndv_rails;
    unsigned long            max_rma_rails;
    unsigned long            lane_limit;
    ucs_time_t               keepalive_interval;
    int                      proto_info;
} ucp_settings_t;

extern ucs_config_global_list_entry_t ucp_settings_entry;

END_C_DECLS

#endif
