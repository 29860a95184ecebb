/* The local program of the session target. It starts every kind of operation, frees each buffer as
 * soon as the library lets it, and checks that all that it started has ended. */
#ifndef FUZZ_PROGRAM_H
#define FUZZ_PROGRAM_H

#include "fuzz.h"

/* Its regions, and half of its buffers, are longer by `extra` bytes. */
void fuzz_program_start(ucp_session_t *session, size_t extra);
void fuzz_program_step(fuzz_input_t *input);

/* After the session has ended. */
void fuzz_program_finish(void);

#endif
