/* What the fuzz targets share. A target reads its input as a script: each step is something that a
 * peer sends or that the local program does. All of it runs in this process, on one thread. */
#ifndef FUZZ_H
#define FUZZ_H

#include <ucp/worker/worker.h>

#include <stdlib.h>

/* Past its end, an input reads as zeros. */
typedef struct {
    const uint8_t *bytes;
    size_t         left;
} fuzz_input_t;

/* Bytes in an allocation of just their size, so that a read past them is caught. */
typedef struct {
    uint8_t *bytes;
    size_t   length;
} fuzz_blob_t;

/* What has been sent and not yet handed back, which a script may reorder, repeat or lose. */
typedef struct {
    fuzz_blob_t items[64];
    unsigned    count;
} fuzz_wire_t;

#define FUZZ_CHECK(_condition) ((_condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #_condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* An empty folder of this process's own. */
const char *fuzz_folder(void);

/* A little-endian number of `size` bytes. */
uint64_t fuzz_number(fuzz_input_t *input, size_t size);

static inline unsigned fuzz_choose(fuzz_input_t *input, unsigned count)
{
    return fuzz_number(input, 1) % count;
}

/* Up to 65,535, with every order of magnitude as likely. */
size_t fuzz_length(fuzz_input_t *input);

fuzz_blob_t fuzz_copy(const void *bytes, size_t length);
fuzz_blob_t fuzz_take(fuzz_input_t *input, size_t length);

/* The same as a string, to be freed. */
char *fuzz_text(fuzz_input_t *input, size_t length);

/* Keeps what fits, and fills the rest with zeros. */
void fuzz_resize(fuzz_blob_t *blob, size_t length);

/* Makes up to three changes to a valid message. Returns how many. */
unsigned fuzz_damage(fuzz_input_t *input, fuzz_blob_t *blob);

/* Reads every byte. */
void fuzz_touch(const void *bytes, size_t length);

static inline int fuzz_wire_is_full(const fuzz_wire_t *wire)
{
    return wire->count == ucs_static_array_size(wire->items);
}

/* Takes over the blob, which is lost if there is no room. */
void fuzz_wire_put(fuzz_wire_t *wire, fuzz_blob_t blob);

/* Takes out the item at `index`. */
fuzz_blob_t fuzz_wire_get(fuzz_wire_t *wire, unsigned index);
void        fuzz_wire_clear(fuzz_wire_t *wire);

ucp_context_h fuzz_context_new(const char *transports);
ucp_worker_h  fuzz_worker_new(ucp_context_h context);
void          fuzz_settle(ucp_worker_h worker);

/* The time that this thread reads from the clock, or 0 for the real one. */
extern __thread ucs_time_t fuzz_now;

/* The targets. */
void fuzz_session(fuzz_input_t *input);
void fuzz_lanes(fuzz_input_t *input);
void fuzz_datagrams(fuzz_input_t *input);
void fuzz_wireup(fuzz_input_t *input);
void fuzz_settings(fuzz_input_t *input);
void fuzz_transports(fuzz_input_t *input);
void fuzz_provider(fuzz_input_t *input);

#endif
