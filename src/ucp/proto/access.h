/* Accesses are the labelled forms of put, get and atomic. The target answers each one, so each has
 * an outcome of its own, and tells its mailbox of it. They keep the order of the link, with each
 * other and with messages, but for a read, whose bytes are taken only as its reply is sent; see
 * ucp_fence_reads(). */
#ifndef UCP_ACCESS_H
#define UCP_ACCESS_H

#include <ucp/mem/typed_atomic.h>

#include <ucp/session/ep.h>

BEGIN_C_DECLS

/* These start an operation as op->access says. The label must last as long as it does. */
void ucp_access_write(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);
void ucp_access_read(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);

/* The operation's buffer takes the old values, or is empty. */
void ucp_access_vector(ucp_ep_t *ep, ucp_op_t *op, const ucp_ext_hdr_t *ext);

/* Handlers, for the frames that follow a label. */
void ucp_access_on_write(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_access_on_read(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);
void ucp_access_on_vector(uct_link_t *link, const uint8_t *data, size_t length, uint8_t type);

END_C_DECLS

#endif
