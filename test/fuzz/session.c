/* The frames of a session, and the stream that carries them over TCP and UDP. */
#include "peer.h"
#include "program.h"

void fuzz_session(fuzz_input_t *input)
{
    static ucp_context_h context;
    ucp_worker_h         worker;

    context = (context != NULL) ? context : fuzz_context_new("self");
    worker  = fuzz_worker_new(context);
    fuzz_program_start(fuzz_peer_connect(worker), 0);

    for (int steps = 0; (input->left > 0) && (steps < 256); ++steps) {
        unsigned step = fuzz_number(input, 1);

        if (step & 8) {
            fuzz_program_step(input);
        } else {
            fuzz_peer_step(input, step);
        }
        if (!(step & 128)) {
            fuzz_settle(worker);
        }
    }

    fuzz_peer_leave();
    fuzz_settle(worker);
    fuzz_program_finish();
    ucp_worker_destroy(worker);
}
