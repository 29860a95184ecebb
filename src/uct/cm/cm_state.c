/* The transitions of a connection. Whatever is not listed is not allowed. */
#include "cm_state.h"

/* clang-format off */
static const uct_cm_step_t uct_cm_steps[UCT_CM_NUM_STATES][UCT_CM_NUM_EVENTS] = {
    [UCT_CM_RESOLVING] = {
        [UCT_CM_ON_ROUTE]      = {UCT_CM_RESOLVED,      UCT_CM_TELL_RESOLVE},
        [UCT_CM_ON_LOSS]       = {UCT_CM_FAILED,        UCT_CM_TELL_RESOLVE},
    },
    [UCT_CM_RESOLVED] = {
        [UCT_CM_DO_CONNECT]    = {UCT_CM_CONNECTING,    UCT_CM_TELL_NOBODY},
        [UCT_CM_DO_GIVE_UP]    = {UCT_CM_FAILED,        UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_LOSS]       = {UCT_CM_FAILED,        UCT_CM_TELL_CONNECT},
    },
    [UCT_CM_CONNECTING] = {
        [UCT_CM_DO_GIVE_UP]    = {UCT_CM_FAILED,        UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_ACCEPT]     = {UCT_CM_ANSWERED,      UCT_CM_TELL_CONNECT},
        [UCT_CM_ON_REJECT]     = {UCT_CM_FAILED,        UCT_CM_TELL_CONNECT},
        [UCT_CM_ON_LOSS]       = {UCT_CM_FAILED,        UCT_CM_TELL_CONNECT},
    },
    [UCT_CM_ANSWERED] = {
        [UCT_CM_DO_NOTIFY]     = {UCT_CM_CONNECTED,     UCT_CM_TELL_NOBODY},
        [UCT_CM_DO_DISCONNECT] = {UCT_CM_DISCONNECTING, UCT_CM_TELL_NOBODY},
        [UCT_CM_DO_RELEASE]    = {UCT_CM_RELEASED,      UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_LOSS]       = {UCT_CM_PEER_LEFT,     UCT_CM_TELL_DISCONNECT},
    },
    [UCT_CM_ARRIVING] = {
        [UCT_CM_ON_REQUEST]    = {UCT_CM_REQUESTED,     UCT_CM_TELL_REQUEST},
    },
    [UCT_CM_REQUESTED] = {
        [UCT_CM_DO_ACCEPT]     = {UCT_CM_ACCEPTED,      UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_LOSS]       = {UCT_CM_FAILED,        UCT_CM_TELL_NOBODY},
    },
    [UCT_CM_ACCEPTED] = {
        [UCT_CM_DO_RELEASE]    = {UCT_CM_RELEASED,      UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_NOTIFY]     = {UCT_CM_CONNECTED,     UCT_CM_TELL_NOTIFY},
        [UCT_CM_ON_DISCONNECT] = {UCT_CM_FAILED,        UCT_CM_TELL_NOTIFY},
        [UCT_CM_ON_LOSS]       = {UCT_CM_FAILED,        UCT_CM_TELL_NOTIFY},
    },
    [UCT_CM_CONNECTED] = {
        [UCT_CM_DO_DISCONNECT] = {UCT_CM_DISCONNECTING, UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_DISCONNECT] = {UCT_CM_PEER_LEFT,     UCT_CM_TELL_DISCONNECT},
        [UCT_CM_ON_LOSS]       = {UCT_CM_PEER_LEFT,     UCT_CM_TELL_DISCONNECT},
    },
    [UCT_CM_DISCONNECTING] = {
        [UCT_CM_ON_DISCONNECT] = {UCT_CM_DISCONNECTED,  UCT_CM_TELL_DISCONNECT},
        [UCT_CM_ON_LOSS]       = {UCT_CM_DISCONNECTED,  UCT_CM_TELL_DISCONNECT},
    },
    [UCT_CM_PEER_LEFT] = {
        [UCT_CM_DO_DISCONNECT] = {UCT_CM_DISCONNECTED,  UCT_CM_TELL_NOBODY},
        [UCT_CM_ON_LOSS]       = {UCT_CM_PEER_LEFT,     UCT_CM_TELL_NOBODY},
    },
};
/* clang-format on */

uct_cm_step_t uct_cm_transition(uct_cm_state_t state, uct_cm_event_t event)
{
    return uct_cm_steps[state][event];
}
