/* The kernel's choice of a route, in the calling thread's namespace. */
#ifndef UCS_SYS_ROUTE_H
#define UCS_SYS_ROUTE_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

BEGIN_C_DECLS

typedef struct {
    unsigned                device; /* the index of the interface by which packets leave */
    struct sockaddr_storage source; /* that a socket gets if it is not bound; or no family */
} ucs_route_t;

enum { UCS_ROUTES_KEPT = 4 };

/* One thread's run of questions. A host with many devices asks about each destination once for
 * every device, so the run keeps its socket, and the last few routes that do not depend on a
 * source. It starts zeroed, and should be short, as routes change. */
typedef struct {
    int      is_open, fd;
    unsigned num_found; /* the newest is at (num_found - 1) % UCS_ROUTES_KEPT */
    struct {
        struct sockaddr_storage destination;
        ucs_route_t             route;
    } kept[UCS_ROUTES_KEPT];
} ucs_routes_t;

void ucs_routes_cleanup(ucs_routes_t *routes);

/* Finds the route to an IP address from a socket that is bound to `source`, of the same family, or
 * with NULL from one that is not bound. Returns whether there is one. Nothing is sent. */
int ucs_routes_find(ucs_routes_t *routes, const struct sockaddr_storage *source,
                    const struct sockaddr_storage *destination, ucs_route_t *route);

/* Whether a route that has been found leaves by the interface of that name. */
int ucs_routes_leaves_by(const ucs_routes_t *routes, const ucs_route_t *route, const char *device);

END_C_DECLS

#endif
