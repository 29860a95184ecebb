/* The TCP connection manager. */
#ifndef UCT_TCP_CM_H
#define UCT_TCP_CM_H

#include <uct/cm/cm.h>

BEGIN_C_DECLS

extern const uct_cm_class_t uct_tcp_cm_class;

END_C_DECLS

#endif
