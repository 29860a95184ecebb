/* The field types that put limits on a number. Each wraps a plain type, and has its limits written
 * in that type's own syntax. Nothing here keeps state. */
#include <ucs/config/bounded_types.h>

static int ucs_config_is_within(const ucs_config_bounds_t *bounds, const void *value)
{
    max_align_t lowest, highest;

    return bounds->read(bounds->lowest, &lowest, NULL) &&
           bounds->read(bounds->highest, &highest, NULL) && bounds->is_in_order(&lowest, value) &&
           bounds->is_in_order(value, &highest);
}

int ucs_config_sscanf_bounded(const char *buf, void *dest, const void *arg)
{
    const ucs_config_bounds_t *bounds = arg;

    return bounds->read(buf, dest, NULL) && ucs_config_is_within(bounds, dest);
}

void ucs_config_help_bounded(char *buf, size_t max, const void *arg)
{
    const ucs_config_bounds_t *bounds = arg;

    ucs_snprintf_safe(buf, max, "%s from %s to %s%s", bounds->kind, bounds->lowest, bounds->highest,
                      bounds->remark);
}

int ucs_config_in_order_uint(const void *a, const void *b)
{
    return *(const unsigned *)a <= *(const unsigned *)b;
}

/* "auto" is within any limits. */
int ucs_config_in_order_ulong(const void *a, const void *b)
{
    unsigned long first = *(const unsigned long *)a, second = *(const unsigned long *)b;

    return (first <= second) || (first == UCS_ULUNITS_AUTO);
}

int ucs_config_in_order_double(const void *a, const void *b)
{
    return *(const double *)a <= *(const double *)b;
}

int ucs_config_in_order_range_spec(const void *a, const void *b)
{
    return ((const ucs_range_spec_t *)a)->last <= ((const ucs_range_spec_t *)b)->first;
}
