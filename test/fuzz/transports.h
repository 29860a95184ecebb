/* One link of a real transport, with a script for its peer. The async lock is held from open to
 * close, so the service thread has no part in it. */
#ifndef FUZZ_TRANSPORTS_H
#define FUZZ_TRANSPORTS_H

#include "link.h"

typedef struct {
    uct_link_iface_t *iface;
    uct_link_t       *link; /* until it has ended */
    int               is_connector;
    int               peer_socket;

    /* Optional. Sees each frame that is delivered. */
    void (*check_frame)(const uint8_t *data, size_t length);
} fuzz_side_t;

extern fuzz_side_t fuzz_side;

void fuzz_side_open(fuzz_input_t *input, const uct_component_t *component);
void fuzz_side_close(void);

/* The peer says hello with this greeting, which is damaged first. The link may then be open. */
void fuzz_side_meet(fuzz_input_t *input, const uct_hello_data_t *greeting);

/* On the open link. */
void fuzz_side_send(fuzz_input_t *input);

/* The peer closes its socket. Idempotent. */
void fuzz_side_hang_up(void);

void fuzz_side_settle(void);

static inline int fuzz_side_is_open(void)
{
    return (fuzz_side.link != NULL) && (fuzz_side.link->state == UCT_LINK_OPEN);
}

/* The parts of the target. */
void fuzz_shm(fuzz_input_t *input);
void fuzz_tcp(fuzz_input_t *input);
void fuzz_addon_link(fuzz_input_t *input);
void fuzz_addon_file(fuzz_input_t *input);
void fuzz_rdma(fuzz_input_t *input);

#endif
