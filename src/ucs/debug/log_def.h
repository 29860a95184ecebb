/* Logging. A message below the level in force costs one comparison. Any thread may log, and so may
 * a forked child. Formats are printf's, "%m" included, and errno is left as it was. */
#ifndef UCS_LOG_DEF_H_
#define UCS_LOG_DEF_H_

#include <ucs/config/global_opts.h>
#include <ucs/sys/compiler_def.h>

#include <stdarg.h>

BEGIN_C_DECLS

/* Messages above this level are compiled out. */
#ifndef UCS_MAX_LOG_LEVEL
#define UCS_MAX_LOG_LEVEL UCS_LOG_LEVEL_LAST
#endif

#define ucs_log_component_is_enabled(_level, _comp)                                            \
    __builtin_expect(((_level) <= UCS_MAX_LOG_LEVEL) &&                                        \
                         ((_level) <= __atomic_load_n(&(_comp)->log_level, __ATOMIC_RELAXED)), \
                     0)

/* Every level passes the first test until the options have been read, which the second does. */
#define ucs_log_is_enabled(_level)                                           \
    (ucs_log_component_is_enabled(_level, &ucs_global_opts.log_component) && \
     ((_level) <= ucs_log_get_level()))

#define ucs_log_component(_level, _comp, ...)                                                \
    do {                                                                                     \
        if (ucs_log_component_is_enabled(_level, _comp)) {                                   \
            ucs_log_dispatch(__FILE__, __LINE__, __func__, (ucs_log_level_t)(_level), _comp, \
                             __VA_ARGS__);                                                   \
        }                                                                                    \
    } while (0)

#define ucs_log(_level, ...) ucs_log_component(_level, &ucs_global_opts.log_component, __VA_ARGS__)

#define ucs_error(...) ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...)  ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_diag(...)  ucs_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define ucs_info(...)  ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)
#define ucs_debug(...) ucs_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)
#define ucs_trace(...) ucs_log(UCS_LOG_LEVEL_TRACE, __VA_ARGS__)

typedef enum {
    UCS_LOG_FUNC_RC_STOP,    /* the message is dealt with */
    UCS_LOG_FUNC_RC_CONTINUE /* pass it to the handler that was pushed before this one */
} ucs_log_func_rc_t;

/* Runs on the thread that logs. `message` is a format for `ap`. */
typedef ucs_log_func_rc_t (*ucs_log_func_t)(const char *file, unsigned line, const char *function,
                                            ucs_log_level_t                   level,
                                            const ucs_log_component_config_t *comp_conf,
                                            const char *message, va_list ap);

extern const char *ucs_log_level_names[];

ucs_log_level_t ucs_log_get_level(void);

void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *comp_conf, const char *format, ...)
    UCS_F_PRINTF(6, 7);

/* Writes to UCX_LOG_FILE or stderr. A message is cut, visibly, after 4 KiB. */
ucs_log_func_rc_t ucs_log_default_handler(const char *file, unsigned line, const char *function,
                                          ucs_log_level_t                   level,
                                          const ucs_log_component_config_t *comp_conf,
                                          const char *format, va_list ap);

/* Handlers form a stack of at most 32, which starts with the default one. Only one thread at a time
 * may push or pop, though others may be logging. */
void     ucs_log_push_handler(ucs_log_func_t handler);
void     ucs_log_pop_handler(void);
unsigned ucs_log_num_handlers(void);

END_C_DECLS

#endif
