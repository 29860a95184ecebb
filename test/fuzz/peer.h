/* The other side of one session, on the mock link. */
#ifndef FUZZ_PEER_H
#define FUZZ_PEER_H

#include "link.h"

#include <ucp/session/session.h>

ucp_session_t *fuzz_peer_connect(ucp_worker_h worker);

/* Bits 0-2 of `step` say what it does, and bits 4 and 5 how its frames are cut. */
void fuzz_peer_step(fuzz_input_t *input, unsigned step);
void fuzz_peer_leave(void);

#endif
