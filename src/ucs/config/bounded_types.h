/* Field types that UCX's parser lacks: numbers within limits. */
#ifndef UCS_CONFIG_BOUNDED_TYPES_H
#define UCS_CONFIG_BOUNDED_TYPES_H

#include <ucs/config/parser.h>

BEGIN_C_DECLS

/* Members are as for the plain types. Limits are inclusive, and "auto" is within any. */
#define UCS_CONFIG_TYPE_UINT_IN(_lowest, _highest) \
    UCS_CONFIG_TYPE_BOUNDED(uint, uint, "a whole number", #_lowest, #_highest, "")
#define UCS_CONFIG_TYPE_ULUNITS_IN(_lowest, _highest) \
    UCS_CONFIG_TYPE_BOUNDED(ulunits, ulong, "a whole number", #_lowest, #_highest, ", or auto")
#define UCS_CONFIG_TYPE_MEMUNITS_IN(_lowest_text, _highest_text) \
    UCS_CONFIG_TYPE_BOUNDED(memunits, ulong, "a size", _lowest_text, _highest_text, ", or auto")
#define UCS_CONFIG_TYPE_TIME_IN(_lowest_text, _highest_text) \
    UCS_CONFIG_TYPE_BOUNDED(time, double, "a time", _lowest_text, _highest_text, " (m is minutes)")
#define UCS_CONFIG_TYPE_TIMEOUT UCS_CONFIG_TYPE_TIME_IN("1ms", "10000m")
#define UCS_CONFIG_TYPE_PORT_RANGE                                                                 \
    UCS_CONFIG_TYPE_BOUNDED(range_spec, range_spec, "a port, or ports as low-high,", "0", "65535", \
                            "")

/* The parts that those are made of. */

typedef struct {
    int (*read)(const char *buf, void *dest, const void *arg);
    int (*is_in_order)(const void *a, const void *b);
    const char *kind, *lowest, *highest, *remark;
} ucs_config_bounds_t;

#define UCS_CONFIG_TYPE_BOUNDED(_type, _member, ...)                            \
    UCS_CONFIG_TYPE_OF(bounded, _type, _member, nop, bounded,                   \
                       (&(const ucs_config_bounds_t){ucs_config_sscanf_##_type, \
                                                     ucs_config_in_order_##_member, __VA_ARGS__}))

int ucs_config_in_order_uint(const void *a, const void *b);
int ucs_config_in_order_ulong(const void *a, const void *b);
int ucs_config_in_order_double(const void *a, const void *b);
int ucs_config_in_order_range_spec(const void *a, const void *b);

int  ucs_config_sscanf_bounded(const char *buf, void *dest, const void *arg);
void ucs_config_help_bounded(char *buf, size_t max, const void *arg);

END_C_DECLS

#endif
