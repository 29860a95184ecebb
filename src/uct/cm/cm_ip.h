/* What the connection managers on IP sockets share: their errors, and a peer's device address. */
#ifndef UCT_CM_IP_H
#define UCT_CM_IP_H

#include "cm.h"

BEGIN_C_DECLS

/* The status for the errno value that ended a connection, where 0 is the peer's close, and
 * EPROTONOSUPPORT a peer with another version of the wire format. */
ucs_status_t uct_cm_ip_status(int error);

/* Reports the loss of the connection, as uct_cm_ep_on_loss() does. */
void uct_cm_ip_lose(uct_cm_ep_t *ep, int error);

/* Logs why a local address could not be bound, and returns the status for that. A port that is in
 * use gives UCS_ERR_BUSY, which the base class logs, unless its user is looking for a free port. */
ucs_status_t uct_cm_ip_refuse_address(const struct sockaddr_storage *address, int error);
void         uct_cm_ip_report_busy(const struct sockaddr_storage *address);

/* An ep_peer_device. */
size_t uct_cm_ip_peer_device(const uct_cm_ep_t *ep, void *buffer);

END_C_DECLS

#endif
