/* What the files of the connection managers' base classes share with each other, and with the
 * public calls in api/cm.c. */
#ifndef UCT_CM_EP_H
#define UCT_CM_EP_H

#include "cm.h"

BEGIN_C_DECLS

/* The caller fills in the manager's iface.ops. */
ucs_status_t uct_cm_new(const uct_component_t *component, uct_worker_h worker,
                        const uct_cm_config_t *config, uct_cm_t **cm_p);

/* NULL for lack of memory. `listener` is NULL for a client, whose early_data lies behind the
 * derived structure, in one allocation. */
uct_cm_ep_t *uct_cm_ep_new(uct_cm_t *cm, uct_cm_listener_t *listener,
                           const struct sockaddr_storage *remote, size_t early_length);

/* Check what a user gave. `what` names the role of the address in the error. */
ucs_status_t uct_cm_copy_address(struct sockaddr_storage *copy, const struct sockaddr *address,
                                 socklen_t length, const char *what);
ucs_status_t uct_cm_check_private_data(const uct_cm_class_t *cls, const uct_cm_msg_t *msg);

/* These take the async lock. */
ucs_status_t uct_cm_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params);
ucs_status_t uct_cm_ep_notify(uct_ep_h ep);
ucs_status_t uct_cm_ep_disconnect(uct_ep_h ep, unsigned flags);
void         uct_cm_ep_destroy(uct_ep_h ep);

/* The rest run under the async lock. */

/* The only place where the state changes. The event must be allowed. */
uct_cm_tell_t uct_cm_ep_step(uct_cm_ep_t *ep, uct_cm_event_t event);

/* The buffer has UCT_CM_PRIVATE_DATA_MAX bytes. Returns what the user's callback does. */
ssize_t uct_cm_ep_call_pack(uct_cm_ep_t *ep, void *buffer);

/* Rejects and frees a request. UCS_ERR_NOT_CONNECTED: its client had gone. */
ucs_status_t uct_cm_ep_reject(uct_cm_ep_t *ep);

/* Closes an endpoint, and frees it once no callback of its own is running. */
void uct_cm_ep_free(uct_cm_ep_t *ep);

END_C_DECLS

#endif
