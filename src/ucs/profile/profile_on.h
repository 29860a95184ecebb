/* The marks that a client which is built for profiling puts in its code, as UCC does. They record
 * nothing, since ucs_profile_init refuses to start a profile. */
#ifndef UCS_PROFILE_PROFILE_ON_H
#define UCS_PROFILE_PROFILE_ON_H

#include <ucs/profile/profile_defs.h>

/* Clients test for this to learn the names of the macros below. */
#define UCS_PROFILE_LOC_ID_DISABLED 0

/* The head of a function's definition, whose parameters come last. */
#define UCS_PROFILE_CTX_FUNC_ALWAYS(_ctx, _result, _name, _arguments, ...) \
    _result _name(__VA_ARGS__)
#define UCS_PROFILE_CTX_FUNC_VOID_ALWAYS(_ctx, _name, _arguments, ...) void _name(__VA_ARGS__)

/* An event. */
#define UCS_PROFILE_CTX_RECORD_ALWAYS(...) UCS_EMPTY_STATEMENT

#endif
