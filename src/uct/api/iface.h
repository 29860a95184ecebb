/* The API's interface, the same for every transport: active messages over a link interface, where a
 * message's id is its frame's type. One thread at a time uses it and its endpoints. */
#ifndef UCT_IFACE_H
#define UCT_IFACE_H

#include <uct/link/link_iface.h>

#include <ucs/debug/log.h>

BEGIN_C_DECLS

enum { UCT_AM_MAX_SIZE = UCT_FRAME_MIN_LIMIT, UCT_AM_MAX_ALIGNMENT = 4096 };

typedef struct {
    uct_am_callback_t cb;
    void             *arg;
} uct_am_handler_t;

typedef struct {
    uct_iface_t       super;
    uct_link_iface_t *links;
    uct_md_h          md;

    /* The links have a worker to themselves, which the program's polls only while progress is
     * enabled. So an interface can be polled, left alone or armed apart from its neighbours. */
    uct_worker_h       link_worker;
    uct_worker_h       program_worker;
    uct_worker_cb_id_t progress_id;
    unsigned           progress_flags;

    ucs_list_link_t     eps; /* also destroyed ones that are not yet freed */
    uct_error_handler_t err_handler;
    void               *err_handler_arg;

    uct_link_handlers_t link_handlers;
    uct_am_handler_t    handlers[UCT_AM_ID_MAX];
    uint32_t            warned_ids; /* bitmap of those that have come with no handler */
    uct_am_tracer_t     tracer;
    void               *tracer_arg;

    /* Received data whose byte at align_offset is not aligned as asked is copied to `staging`. */
    size_t  alignment;
    size_t  align_offset;
    uint8_t staging[UCT_AM_MAX_ALIGNMENT + UCT_AM_MAX_SIZE];
} uct_am_iface_t;

UCS_CLASS_DECLARE(uct_am_iface_t, uct_md_h, uct_worker_h, const uct_iface_params_t *,
                  const uct_iface_config_t *)

static inline uct_am_iface_t *uct_am_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_am_iface_t);
}

void uct_am_iface_log(uct_am_iface_t *iface, uct_am_trace_type_t type, uint8_t id, const void *data,
                      size_t length);

static inline void uct_am_iface_trace(uct_am_iface_t *iface, uct_am_trace_type_t type, uint8_t id,
                                      const void *data, size_t length)
{
    if (ucs_log_is_enabled(UCS_LOG_LEVEL_TRACE_DATA)) {
        uct_am_iface_log(iface, type, id, data, length);
    }
}

END_C_DECLS

#endif
