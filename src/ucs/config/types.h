/* The types that settings are parsed into. */

#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

BEGIN_C_DECLS

/* Each level includes those before it. */
typedef enum {
    UCS_LOG_LEVEL_FATAL,
    UCS_LOG_LEVEL_ERROR,
    UCS_LOG_LEVEL_WARN,
    UCS_LOG_LEVEL_DIAG, /* fallbacks and handled errors */
    UCS_LOG_LEVEL_INFO,
    UCS_LOG_LEVEL_DEBUG,
    UCS_LOG_LEVEL_TRACE,
    UCS_LOG_LEVEL_TRACE_REQ,
    UCS_LOG_LEVEL_TRACE_DATA,
    UCS_LOG_LEVEL_TRACE_ASYNC,
    UCS_LOG_LEVEL_TRACE_FUNC,
    UCS_LOG_LEVEL_TRACE_POLL,
    UCS_LOG_LEVEL_LAST,
    UCS_LOG_LEVEL_PRINT /* shown whatever the level */
} ucs_log_level_t;

/* How the handlers of an async context are run and kept out. */
typedef enum {
    UCS_ASYNC_MODE_SIGNAL,
    UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_SPINLOCK = UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_MUTEX,
    UCS_ASYNC_MODE_POLL, /* only from ucs_async_poll() */
    UCS_ASYNC_MODE_LAST
} ucs_async_mode_t;

typedef enum ucs_ternary_auto_value {
    UCS_NO   = 0,
    UCS_YES  = 1, /* fail if it cannot be had */
    UCS_TRY  = 2, /* go on without it if it cannot be had */
    UCS_AUTO = 3, /* the library decides */
    UCS_TERNARY_LAST
} ucs_ternary_auto_value_t;

typedef enum ucs_on_off_auto_value {
    UCS_CONFIG_OFF  = 0,
    UCS_CONFIG_ON   = 1,
    UCS_CONFIG_AUTO = 2,
    UCS_CONFIG_ON_OFF_LAST
} ucs_on_off_auto_value_t;

typedef enum {
    UCS_HANDLE_ERROR_BACKTRACE,
    UCS_HANDLE_ERROR_FREEZE,
    UCS_HANDLE_ERROR_DEBUG,
    UCS_HANDLE_ERROR_NONE,
    UCS_HANDLE_ERROR_LAST
} ucs_handle_error_t;

/* What a printed configuration includes. */
typedef enum {
    UCS_CONFIG_PRINT_CONFIG          = UCS_BIT(0), /* NAME=value lines */
    UCS_CONFIG_PRINT_HEADER          = UCS_BIT(1), /* the title */
    UCS_CONFIG_PRINT_DOC             = UCS_BIT(2), /* each setting's help */
    UCS_CONFIG_PRINT_HIDDEN          = UCS_BIT(3), /* aliases too */
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4)  /* '#' before unchanged settings */
} ucs_config_print_flags_t;

/* The type of a comma-separated setting whose elements are named _name. */
#define UCS_CONFIG_ARRAY_FIELD(_type, _name) \
    struct {                                 \
        _type   *_name;                      \
        unsigned count;                      \
        unsigned truncated;                  \
    }

#define UCS_CONFIG_STRING_ARRAY_FIELD(_name) UCS_CONFIG_ARRAY_FIELD(char *, _name)

typedef UCS_CONFIG_STRING_ARRAY_FIELD(names) ucs_config_names_array_t;

typedef enum {
    UCS_CONFIG_ALLOW_LIST_ALLOW_ALL, /* "all" */
    UCS_CONFIG_ALLOW_LIST_ALLOW,     /* "a,b" */
    UCS_CONFIG_ALLOW_LIST_NEGATE     /* "^a,b" */
} ucs_config_allow_list_mode_t;

typedef struct {
    ucs_config_names_array_t     array;
    ucs_config_allow_list_mode_t mode;
} ucs_config_allow_list_t;

/* Refers to a socket address without owning it. */
typedef struct ucs_sock_addr {
    const struct sockaddr *addr;
    socklen_t              addrlen;
} ucs_sock_addr_t;

/* The log level of one library, and the name on its messages. */
typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char            name[16];
    const char     *file_filter;
} ucs_log_component_config_t;

END_C_DECLS

#endif
