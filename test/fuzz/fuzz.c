/* Reading a script, damaging messages, and keeping all of it inside this process. */
#include "fuzz.h"

#include <ucs/sys/math.h>

#include <errno.h>
#include <unistd.h>

__thread ucs_time_t fuzz_now;

int __real_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (fuzz_now == 0) {
        return __real_clock_gettime(clock, time);
    }

    *time = (struct timespec){fuzz_now / UCS_NSEC_PER_SEC, fuzz_now % UCS_NSEC_PER_SEC};
    return 0;
}

/* Damaged addresses, names and keys point anywhere, so none is ever dialled. */
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    errno = ENETUNREACH;
    return -1;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: it does not hold that %s\n", file, line, condition);
    abort();
}

static void fuzz_remove_folder(void)
{
    rmdir(fuzz_folder());
}

const char *fuzz_folder(void)
{
    static char path[] = "/tmp/weft-fuzz.XXXXXX";
    static int  is_made;

    if (!is_made) {
        FUZZ_CHECK(mkdtemp(path) != NULL);
        is_made = 1;
        atexit(fuzz_remove_folder);
    }
    return path;
}

uint64_t fuzz_number(fuzz_input_t *input, size_t size)
{
    uint64_t number = 0;

    for (size_t i = 0; (i < size) && (input->left > 0); ++i, --input->left) {
        number |= (uint64_t)*input->bytes++ << (8 * i);
    }
    return number;
}

size_t fuzz_length(fuzz_input_t *input)
{
    size_t number = fuzz_number(input, 2);

    return number >> fuzz_choose(input, 16);
}

fuzz_blob_t fuzz_copy(const void *bytes, size_t length)
{
    fuzz_blob_t blob = {malloc(length), length};

    FUZZ_CHECK(blob.bytes != NULL);
    memcpy(blob.bytes, bytes, length);
    return blob;
}

fuzz_blob_t fuzz_take(fuzz_input_t *input, size_t length)
{
    fuzz_blob_t blob = fuzz_copy(input->bytes, ucs_min(length, input->left));

    input->bytes += blob.length;
    input->left -= blob.length;
    return blob;
}

char *fuzz_text(fuzz_input_t *input, size_t length)
{
    fuzz_blob_t text = fuzz_take(input, length);

    fuzz_resize(&text, text.length + 1);
    return (char *)text.bytes;
}

void fuzz_resize(fuzz_blob_t *blob, size_t length)
{
    uint8_t *bytes = calloc(1, length);

    FUZZ_CHECK(bytes != NULL);
    if (blob->length > 0) {
        memcpy(bytes, blob->bytes, ucs_min(length, blob->length));
    }
    free(blob->bytes);
    *blob = (fuzz_blob_t){bytes, length};
}

static void fuzz_change(fuzz_input_t *input, fuzz_blob_t *blob)
{
    unsigned kind = fuzz_choose(input, 5);
    size_t   at   = fuzz_number(input, 1);

    if (kind == 0) {
        fuzz_resize(blob, at);
    } else if (kind == 1) {
        fuzz_resize(blob, (blob->length + at >= 128) ? (blob->length + at - 128) : 0);
    } else if (at >= blob->length) {
        return;
    } else if (kind == 2) {
        blob->bytes[at] += fuzz_number(input, 1);
    } else {
        size_t length = (kind == 3) ? 8 : fuzz_number(input, 1);

        for (size_t end = ucs_min(at + length, blob->length); at < end; ++at) {
            blob->bytes[at] = fuzz_number(input, 1);
        }
    }
}

unsigned fuzz_damage(fuzz_input_t *input, fuzz_blob_t *blob)
{
    unsigned count = fuzz_choose(input, 4);

    for (unsigned i = 0; i < count; ++i) {
        fuzz_change(input, blob);
    }
    return count;
}

void fuzz_touch(const void *bytes, size_t length)
{
    if (length > 0) {
        fuzz_blob_t copy = fuzz_copy(bytes, length);

        __asm__ volatile("" : : "r"(copy.bytes) : "memory");
        free(copy.bytes);
    }
}

void fuzz_wire_put(fuzz_wire_t *wire, fuzz_blob_t blob)
{
    if (fuzz_wire_is_full(wire)) {
        free(blob.bytes);
    } else {
        wire->items[wire->count++] = blob;
    }
}

fuzz_blob_t fuzz_wire_get(fuzz_wire_t *wire, unsigned index)
{
    fuzz_blob_t blob = wire->items[index];

    memmove(&wire->items[index], &wire->items[index + 1], (--wire->count - index) * sizeof(blob));
    return blob;
}

void fuzz_wire_clear(fuzz_wire_t *wire)
{
    while (wire->count > 0) {
        free(wire->items[--wire->count].bytes);
    }
}

ucp_context_h fuzz_context_new(const char *transports)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                             UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                                             UCP_FEATURE_AMO64};
    ucp_config_t      *config;
    ucp_context_h      context;

    FUZZ_CHECK(ucp_config_read(NULL, NULL, &config) == UCS_OK);
    FUZZ_CHECK(ucp_config_modify(config, "TLS", transports) == UCS_OK);
    FUZZ_CHECK(ucp_config_modify(config, "NET_DEVICES", "lo") == UCS_OK);
    FUZZ_CHECK(ucp_config_modify(config, "SOCKADDR_TLS_PRIORITY", "tcp") == UCS_OK);
    FUZZ_CHECK(ucp_init(&params, config, &context) == UCS_OK);
    ucp_config_release(config);
    return context;
}

ucp_worker_h fuzz_worker_new(ucp_context_h context)
{
    ucp_worker_h worker;

    FUZZ_CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    worker->options.aborts_on_unhandled = 0;
    return worker;
}

/* Unlike ucp_worker_progress(), this never yields the core. */
void fuzz_settle(ucp_worker_h worker)
{
    worker->in_progress = 1;
    for (int rounds = 0; uct_worker_poll(worker->uct) > 0; ++rounds) {
        FUZZ_CHECK(rounds < 1000);
    }
    worker->in_progress = 0;
}
