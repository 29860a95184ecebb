/* weft_fuzz: with no arguments, replays the corpus. Linked with libFuzzer, as test/fuzz/run does,
 * it takes --TARGET and then libFuzzer's arguments. That ignores the first, but passes it on when
 * it starts this program again. */
#include "fuzz.h"

#include <ucs/debug/log.h>

#include <limits.h>

typedef struct {
    const char *name;
    void (*run)(fuzz_input_t *input);
} fuzz_target_t;

static const fuzz_target_t fuzz_targets[] = {
    {"session", fuzz_session},   {"datagrams", fuzz_datagrams},   {"wireup", fuzz_wireup},
    {"settings", fuzz_settings}, {"transports", fuzz_transports}, {"lanes", fuzz_lanes},
#ifdef HAVE_FABRIC
    {"provider", fuzz_provider}
#endif
};

static const fuzz_target_t *fuzz_target;

__attribute__((weak)) int LLVMFuzzerRunDriver(int *argc, char ***argv,
                                              int (*run)(const uint8_t *, size_t));

/* A peer may announce any length. The allocation is then to fail, as it would without ASan. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32";
}

/* A message is formatted, since it may hold a peer's bytes, but not shown. */
static ucs_log_func_rc_t fuzz_log(const char *file, unsigned line, const char *function,
                                  ucs_log_level_t level, const ucs_log_component_config_t *config,
                                  const char *format, va_list args)
{
    char text[256];

    vsnprintf(text, sizeof(text), format, args);
    return UCS_LOG_FUNC_RC_STOP;
}

static int fuzz_run(const uint8_t *bytes, size_t length)
{
    fuzz_target->run(&(fuzz_input_t){bytes, length});
    return 0;
}

static int fuzz_digit(char digit)
{
    return (digit <= '9') ? (digit - '0') : (digit - 'A' + 10);
}

/* A target's corpus has an input on each line, in hexadecimal. */
static void fuzz_replay(void)
{
    char     path[PATH_MAX], *line = NULL;
    size_t   capacity = 0;
    unsigned count    = 0;
    FILE    *file;

    snprintf(path, sizeof(path), "%s/%s.hex", FUZZ_CORPUS, fuzz_target->name);
    file = fopen(path, "r");
    FUZZ_CHECK(file != NULL);

    while (getline(&line, &capacity, file) > 0) {
        size_t length = strcspn(line, "\n") / 2;

        if (line[0] != '#') {
            for (size_t i = 0; i < length; ++i) {
                line[i] = (char)(fuzz_digit(line[2 * i]) * 16 + fuzz_digit(line[2 * i + 1]));
            }
            fuzz_run((const uint8_t *)line, length);
            ++count;
        }
    }

    FUZZ_CHECK(count > 0);
    printf("%s: %u inputs\n", fuzz_target->name, count);
    free(line);
    fclose(file);
}

int main(int argc, char **argv)
{
    const fuzz_target_t *end = fuzz_targets + ucs_static_array_size(fuzz_targets);

    FUZZ_CHECK(ucs_global_opts_set_value("LOG_LEVEL", "diag") == UCS_OK);
    ucs_log_push_handler(fuzz_log);

    for (fuzz_target = fuzz_targets; fuzz_target < end; ++fuzz_target) {
        if (argc == 1) {
            fuzz_replay();
        } else if ((LLVMFuzzerRunDriver != NULL) && (strncmp(argv[1], "--", 2) == 0) &&
                   (strcmp(argv[1] + 2, fuzz_target->name) == 0)) {
            return LLVMFuzzerRunDriver(&argc, &argv, fuzz_run);
        }
    }

    if (argc > 1) {
        fprintf(stderr, "cannot fuzz \"%s\"; see test/fuzz/run --help\n", argv[1]);
    }
    return argc > 1;
}
