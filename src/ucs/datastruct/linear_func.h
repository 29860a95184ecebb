/* The function c + m * x, which models a cost with a fixed and a growing part. */

#ifndef UCS_DATASTRUCT_LINEAR_FUNC_H
#define UCS_DATASTRUCT_LINEAR_FUNC_H

#include <ucs/type/status.h>

typedef struct {
    double c;
    double m;
} ucs_linear_func_t;

#define UCS_LINEAR_FUNC_ZERO ucs_linear_func_make(0, 0)

static inline ucs_linear_func_t ucs_linear_func_make(double c, double m)
{
    ucs_linear_func_t func = {c, m};

    return func;
}

static inline double ucs_linear_func_apply(ucs_linear_func_t func, double x)
{
    return func.c + func.m * x;
}

static inline ucs_linear_func_t ucs_linear_func_add(ucs_linear_func_t a, ucs_linear_func_t b)
{
    return ucs_linear_func_make(a.c + b.c, a.m + b.m);
}

#endif
