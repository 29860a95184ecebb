/* Where settings come from: the ucx.conf files and, above them, the environment. A snapshot of the
 * files belongs to the thread that loaded it. Nothing here logs, because the log's own options are
 * read this way. */
#ifndef UCS_CONFIG_SOURCES_H_
#define UCS_CONFIG_SOURCES_H_

#include <ucs/datastruct/string_buffer.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

#define UCS_CONFIG_ORIGIN_ENVIRONMENT "set in the environment"

/* A line of a file. */
typedef struct ucs_config_setting {
    struct ucs_config_setting *next; /* the one read before, and so weaker */
    char                      *name; /* in upper case */
    char                      *value;
    char                      *origin; /* "set in FILE, line N" */
    int is_ucxs; /* the file is UCX's own, which may have values that Weft does not take */
} ucs_config_setting_t;

typedef struct {
    ucs_config_setting_t *settings;
    ucs_string_buffer_t   error; /* the first fault in a file's text */
    ucs_string_buffer_t
        skipped; /* a line for each file, or fault in one of UCX's, that is passed over */
} ucs_config_sources_t;

/* Reads every ucx.conf. UCS_ERR_INVALID_PARAM: sources->error says what is wrong, and the good
 * lines are there all the same. Needs a cleanup in either case. */
ucs_status_t ucs_config_sources_load(ucs_config_sources_t *sources);

void ucs_config_sources_cleanup(ucs_config_sources_t *sources);

/* A variable's strongest value and where it was set, or NULL. */
const char *ucs_config_sources_get(const ucs_config_sources_t *sources, const char *name,
                                   const char **origin);

/* Whether a value that ucs_config_sources_get() gave is from one of UCX's own files. */
int ucs_config_sources_is_ucxs(const ucs_config_sources_t *sources, const char *value);

/* The last word of a prefix, within it: "UCX_" for "MPI_UCX_". */
const char *ucs_config_base_prefix(const char *env_prefix);

END_C_DECLS

#endif
