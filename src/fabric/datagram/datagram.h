/* The endpoint for raw datagrams (FI_PROTO_UDP). A message is the bare payload of a UDP datagram,
 * so the engine has no part in it. A datagram waits in its socket until a receive is posted.
 *
 * Functions that do not take a fid are called inside the domain's poller. */
#ifndef FAB_DATAGRAM_H
#define FAB_DATAGRAM_H

#include <fabric/base/address.h>
#include <fabric/ep/endpoint.h>
#include <fabric/info/attrs.h>
#include <uct/link/batch.h>

/* Datagrams in one system call; the kernel cuts a buffer into no more segments. */
enum { FAB_DATAGRAM_BATCH = 64 };

/* Marks the fi_addr_t of a multicast group. */
#define FAB_GROUP_BIT (UINT64_C(1) << 62)

typedef struct {
    int             fd;     /* or -1 */
    uint32_t        events; /* that the poller's epoll set watches it for */
    unsigned        batch;  /* how many datagrams to ask it for next */
    ucs_list_link_t list;
} fab_socket_t;

/* A datagram that waits in the outbox. */
typedef struct {
    fab_request_t *request;
    fab_sockaddr_t dest;
    size_t         offset, length; /* in the outbox's bytes */
} fab_queued_t;

/* Sends that wait to share a system call. The lock of `async` guards it, as a timer writes those
 * that the program leaves there. */
typedef struct {
    ucs_async_context_t *async;
    uct_batcher_t        batcher;
    uct_burst_t          burst;     /* one for all peers */
    ucs_time_t           burst_end; /* a pause until then ends the burst too */
    int                  fd;        /* the endpoint's socket */
    int                  can_segment;
    size_t               num_written; /* and not yet reported */
    unsigned             head, tail;
    fab_queued_t         queue[FAB_DATAGRAM_BATCH];
    uint8_t              bytes[FAB_DATAGRAM_BATCH * FAB_RAW_SIZE];
} fab_outbox_t;

typedef struct {
    fab_ep_t        super;
    fab_pollable_t  pollable;
    fab_sockaddr_t  address; /* to bind to, and then as bound */
    fab_socket_t    socket;
    ucs_list_link_t sockets; /* `socket`, and those of groups on other ports */
    ucs_list_link_t groups;
    uint64_t        num_joins;
    fab_outbox_t    outbox;
} fab_datagram_t;

static inline fab_datagram_t *fab_datagram_of(const struct fid_ep *fid)
{
    return ucs_container_of(fab_ep_of(fid)->base, fab_datagram_t, super);
}

/* datagram.c */

int fab_datagram_open(fab_domain_t *domain, const struct fi_info *info, struct fid_ep **ep_p,
                      void *context);

/* Binds a new socket, and adds it to those that are read. Logs nothing. */
int  fab_datagram_add_socket(fab_datagram_t *ep, fab_socket_t *socket,
                             const fab_sockaddr_t *address);
void fab_datagram_remove_socket(fab_socket_t *socket);

/* Gives the endpoint its own socket, unless it has one. */
int fab_datagram_bind(fab_datagram_t *ep);

/* The index of the interface that holds the endpoint's address; 0 if no one interface does. */
unsigned fab_datagram_interface(const fab_datagram_t *ep);

/* Whether a call may post an operation with these buffers in a direction, FI_SEND or FI_RECV. */
int fab_datagram_check(const fab_datagram_t *ep, uint64_t direction, const struct iovec *iov,
                       size_t count);

/* datagram_send.c */

int fab_outbox_init(fab_outbox_t *outbox, int fd);

/* First writes what is held. */
void fab_outbox_cleanup(fab_outbox_t *outbox);

/* Writes what the socket will take, and reports it. Returns how many sends completed. */
unsigned fab_datagram_flush(fab_datagram_t *ep);

/* `flags` has FI_COMPLETION if success is to be reported. */
ssize_t fab_datagram_send(fab_datagram_t *ep, const struct iovec *iov, size_t count, fi_addr_t dest,
                          void *context, uint64_t flags);

/* datagram_recv.c */

ssize_t fab_datagram_recv(fab_datagram_t *ep, const struct iovec *iov, size_t count, void *context,
                          uint64_t flags);

/* Fills posted receives from one socket, and returns how many. */
unsigned fab_datagram_read(fab_datagram_t *ep, fab_socket_t *socket);

void fab_datagram_cancel(fab_ep_t *base, void *context);

/* api_datagram.c */
extern struct fi_ops_msg fab_datagram_msg_ops;

/* datagram_group.c */

int fab_datagram_join(struct fid_ep *fid, const void *address, uint64_t flags,
                      struct fid_mc **group_p, void *context);

/* NULL unless the endpoint has joined that group to send. */
const fab_sockaddr_t *fab_group_address(const fab_datagram_t *ep, fi_addr_t group);

#endif
