/* The life of a connection, the same for every manager. This is pure logic: cm_ep.c acts on it. */
#ifndef UCT_CM_STATE_H
#define UCT_CM_STATE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
    UCT_CM_NO_STATE, /* as a next state: the event is not allowed */

    /* A client. */
    UCT_CM_RESOLVING,  /* looks for the server */
    UCT_CM_RESOLVED,   /* has found the server, and needs the user's private data */
    UCT_CM_CONNECTING, /* has sent its request */
    UCT_CM_ANSWERED,   /* was accepted, and has not notified the server */

    /* A server. */
    UCT_CM_ARRIVING,  /* something has connected, and may yet be a client */
    UCT_CM_REQUESTED, /* the user holds the request */
    UCT_CM_ACCEPTED,  /* awaits the client's notify message */

    /* Either. */
    UCT_CM_CONNECTED,
    UCT_CM_DISCONNECTING, /* has disconnected, and the peer has not */
    UCT_CM_PEER_LEFT,     /* the peer has disconnected, and this side has not */
    UCT_CM_DISCONNECTED,
    UCT_CM_FAILED,   /* ended before it was connected */
    UCT_CM_RELEASED, /* its socket has another owner */
    UCT_CM_NUM_STATES
} uct_cm_state_t;

typedef enum {
    /* From the network. */
    UCT_CM_ON_ROUTE,
    UCT_CM_ON_REQUEST,
    UCT_CM_ON_ACCEPT,
    UCT_CM_ON_REJECT,
    UCT_CM_ON_NOTIFY,
    UCT_CM_ON_DISCONNECT,
    UCT_CM_ON_LOSS,

    /* From the user. */
    UCT_CM_DO_CONNECT,
    UCT_CM_DO_GIVE_UP,
    UCT_CM_DO_ACCEPT,
    UCT_CM_DO_NOTIFY,
    UCT_CM_DO_DISCONNECT,
    UCT_CM_DO_RELEASE,
    UCT_CM_NUM_EVENTS
} uct_cm_event_t;

/* Which of the user's callbacks hears of a step. */
typedef enum {
    UCT_CM_TELL_NOBODY,
    UCT_CM_TELL_RESOLVE,
    UCT_CM_TELL_CONNECT,
    UCT_CM_TELL_REQUEST,
    UCT_CM_TELL_NOTIFY,
    UCT_CM_TELL_DISCONNECT
} uct_cm_tell_t;

typedef struct {
    uct_cm_state_t next;
    uct_cm_tell_t  tell;
} uct_cm_step_t;

uct_cm_step_t uct_cm_transition(uct_cm_state_t state, uct_cm_event_t event);

END_C_DECLS

#endif
