/* Lets a link between hosts outlive its connection. When that breaks or falls silent, either side
 * dials the other by every path of the same transport, and the link goes on with the first
 * connection that works. No frame is lost or repeated, and the owner makes no call for it.
 *
 * Such a connection is a *claim*: a candidate link whose hello has the key, a secret that the two
 * ends agreed in the link's first hellos. The side that gave the first verdict, the *leader*, gives
 * every later one, so that crossed claims are settled in one order. Each connection has a number,
 * its *generation*, and a claim names the one that it replaces. So a stale claim changes nothing.
 *
 * The transport notices trouble and moves the bytes (replay.h helps); this decides what to do. It
 * has no socket of its own. Everything here runs under the async lock, on any thread, unless a
 * comment says otherwise. */
#ifndef UCT_RESUME_H
#define UCT_RESUME_H

#include "link_iface.h"

BEGIN_C_DECLS

typedef struct uct_resume uct_resume_t;
typedef struct uct_claim  uct_claim_t;

/* What has happened to a link's connection. */
typedef enum {
    UCT_TROUBLE_NONE,
    UCT_TROUBLE_SILENT,    /* nothing comes back, but it may recover */
    UCT_TROUBLE_BROKEN,    /* this host has ended it */
    UCT_TROUBLE_TIMED_OUT, /* this host has ended it after its usual time of silence */
    UCT_TROUBLE_RESET,     /* by the network, or by the death of the peer */
    UCT_TROUBLE_HUNG_UP    /* with no last word: nearly always the death of the peer */
} uct_trouble_t;

/* A transport's part. The first two also serve links that are only candidates or claims. */
typedef struct uct_resume_ops {
    /* The two ends of the link's connection. Returns 0 if the link is not to resume. */
    int (*locate)(uct_link_t *link, struct sockaddr_storage *local,
                  struct sockaddr_storage *remote);

    /* How much of the peer's stream is here. */
    uint64_t (*tell_received)(uct_link_t *link);

    /* Optional. Both hellos have agreed on a key, and the link has been chosen. */
    void (*begin)(uct_link_t *link);

    /* Moves the link to the connection of `claim`, which is destroyed afterwards. The peer has the
     * stream up to `position`. Returns 0 if that cannot be honoured. */
    int (*take_over)(uct_link_t *link, uct_link_t *claim, uint64_t position);

    /* Has the link end, after what has arrived. `error` is an errno value: ETIMEDOUT for silence,
     * ECONNRESET for a peer that has gone, or EPROTO for a position that cannot be honoured. */
    void (*give_up)(uct_link_t *link, int error);

    /* From the owner's progress, with no lock, after either of those two. */
    void (*follow)(uct_link_t *link);

    /* For a transport whose stream has reports. From the owner, with no lock: the peer has sent
     * one. Returns 0 if the position cannot be right. */
    int (*confirm)(uct_link_t *link, uint64_t position);

    /* Whether the handshake's bytes belong to the connection, and are lost with it. Otherwise they
     * belong to the stream, and move with that. */
    int loses_verdict;
} uct_resume_ops_t;

/* For transports. None of these calls an operation above, so the caller may hold its own lock. */

/* Whether the link can still get another connection. */
int uct_resume_is_on(const uct_link_t *link);

/* Starts to look for another connection, or with UCT_TROUBLE_NONE says that the present one works
 * after all. Returns uct_resume_is_on(). */
int uct_resume_report(uct_link_t *link, uct_trouble_t trouble);

/* Whether the peer may have left the present connection already, or will if it has the chance. A
 * close must then wait a little, whatever that connection has delivered. */
int uct_resume_holds_close(const uct_link_t *link);

/* The link's present connection is its last. Idempotent. */
void uct_resume_end(uct_link_t *link);

/* For a claim that this side dials: the link that it is for. Otherwise NULL. */
uct_link_t *uct_resume_claimed(const uct_link_t *link);

/* For the worker's owner, with no lock, between closing all links and destroying the interfaces.
 * Waits while a closed link may need those to deliver its last bytes. */
void uct_resume_finish_all(uct_base_worker_t *worker);

/* For the handshake. */

/* These two deal with a hello's data. Unpacking makes a link that has arrived a claim, if it is
 * one. UCS_ERR_NO_ELEM: there is no such link to resume. */
void         uct_resume_pack_hello(uct_link_t *link, uint8_t *data);
ucs_status_t uct_resume_unpack_hello(uct_link_t *link, const uint8_t *data);

/* For a claim: whether this side gives the verdict; whether it may be chosen; and the move. */
int  uct_resume_is_leader(const uct_link_t *claim);
int  uct_resume_may_choose(const uct_link_t *claim);
void uct_resume_take_over(uct_link_t *claim);

/* A link that is no claim has been chosen. */
void uct_resume_begin(uct_link_t *link);

/* The connection has been reset just when a verdict was due. The peer may have chosen the link, and
 * used it. Returns whether a claim is to find that out. */
int uct_resume_doubt_verdict(uct_link_t *link);

/* For the base class. */

/* With no lock. The owner has closed the link, and is about to be gone. */
void uct_resume_outlive(uct_link_t *link, void *owner);

/* From the link's task, with no lock. */
void uct_resume_follow(uct_link_t *link);

/* The link, which may be a claim, is being destroyed. */
void uct_resume_forget(uct_link_t *link);

END_C_DECLS

#endif
