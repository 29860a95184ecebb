/* The kernel's choice of a route, in the calling thread's namespace. Thread-safe. */
#ifndef UCS_SYS_ROUTE_H
#define UCS_SYS_ROUTE_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

BEGIN_C_DECLS

typedef struct {
    unsigned                device; /* the index of the interface by which packets leave */
    struct sockaddr_storage source; /* that a socket gets if it is not bound; or no family */
} ucs_route_t;

/* Finds the route to an IP address from a socket that is bound to `source`, of the same family, or
 * with NULL from one that is not bound. Returns whether there is one. Nothing is sent. */
int ucs_route_find(const struct sockaddr_storage *source,
                   const struct sockaddr_storage *destination, ucs_route_t *route);

END_C_DECLS

#endif
