/* The transport from a worker to itself. Frames wait in a buffer until the next progress call, so
 * that sending never runs a handler, and a long payload is one memcpy. Only the owner runs this. */
#include <uct/link/link_iface.h>

#include <ucs/sys/math.h>

#include <stdlib.h>

enum {
    UCT_SELF_BUFFER_SIZE = 256 * 1024,
    UCT_SELF_MAX_FRAME   = 16 * 1024,
    UCT_SELF_IDLE_POLLS  = 1024 /* before the interface leaves the progress queue */
};

typedef struct {
    uint32_t length;
    uint32_t type;
} uct_self_frame_t;

typedef struct {
    uct_link_t      super;
    ucs_list_link_t active; /* in the interface while there is work; else points to itself */
    ucs_list_link_t gets;
    int             was_full;
    size_t          head, tail;
    uint8_t         buffer[UCT_SELF_BUFFER_SIZE] UCS_V_ALIGNED(8);
} uct_self_link_t;

typedef struct {
    uct_link_iface_t super;
    ucs_list_link_t  active;
} uct_self_iface_t;

static size_t uct_self_frame_size(size_t length)
{
    return sizeof(uct_self_frame_t) + ucs_align_up(length, 8);
}

static void uct_self_link_activate(uct_self_link_t *link)
{
    if (ucs_list_is_empty(&link->active)) {
        ucs_list_add_tail(&ucs_derived_of(link->super.iface, uct_self_iface_t)->active,
                          &link->active);
        uct_link_iface_set_polled(link->super.iface, 1);
        uct_link_iface_want_progress(link->super.iface);
    }
}

static void *uct_self_link_reserve(uct_link_t *base, size_t size)
{
    uct_self_link_t *link = ucs_derived_of(base, uct_self_link_t);

    if (link->tail + uct_self_frame_size(size) > sizeof(link->buffer)) {
        link->was_full = 1;
        return NULL;
    }
    return link->buffer + link->tail + sizeof(uct_self_frame_t);
}

static ucs_status_t uct_self_link_commit(uct_link_t *base, uint8_t type, size_t size,
                                         uct_send_mode_t mode)
{
    uct_self_link_t *link = ucs_derived_of(base, uct_self_link_t);

    *(uct_self_frame_t *)(link->buffer + link->tail) = (uct_self_frame_t){size, type};
    link->tail += uct_self_frame_size(size);
    uct_link_count(base, UCT_IFACE_STAT_TX_BYTES, size);
    uct_self_link_activate(link);
    return UCS_OK;
}

static void uct_self_link_get(uct_link_t *base, uct_transfer_t *get)
{
    uct_self_link_t *link = ucs_derived_of(base, uct_self_link_t);

    ucs_list_add_tail(&link->gets, &get->list);
    uct_self_link_activate(link);
}

static void uct_self_link_revoke(uct_link_t *link)
{
    ++link->epoch;
}

static void uct_self_link_copy(uct_self_link_t *link, uct_transfer_t *get)
{
    if (get->epoch != link->super.epoch) {
        get->done(get, UCS_ERR_CANCELED);
        return;
    }

    memcpy(get->local, (const void *)(uintptr_t)get->remote, get->length);
    uct_link_count(&link->super, UCT_IFACE_STAT_TX_BYTES, get->length);
    uct_link_count(&link->super, UCT_IFACE_STAT_RX_BYTES, get->length);
    get->done(get, UCS_OK);
}

/* What handlers send meanwhile is delivered too; the buffer's size bounds that. */
static void uct_self_link_progress(uct_self_link_t *link)
{
    uct_link_t *base = &link->super;

    while ((link->head < link->tail) && (base->state == UCT_LINK_OPEN)) {
        const uct_self_frame_t *frame = (const uct_self_frame_t *)(link->buffer + link->head);

        link->head += uct_self_frame_size(frame->length);
        uct_link_count(base, UCT_IFACE_STAT_RX_BYTES, frame->length);
        uct_link_deliver(base, frame->type, frame + 1, frame->length);
    }

    link->head = link->tail = 0;
    if (!ucs_list_is_empty(&link->gets) && (base->state == UCT_LINK_OPEN)) {
        uct_self_link_copy(link, ucs_list_extract_head(&link->gets, uct_transfer_t, list));
    }
    if (link->was_full && (base->state == UCT_LINK_OPEN)) {
        link->was_full = 0;
        base->handlers->writable(base);
    }

    ucs_list_del_init(&link->active);
    if ((base->state == UCT_LINK_OPEN) && ((link->tail > 0) || !ucs_list_is_empty(&link->gets))) {
        uct_self_link_activate(link);
    }
}

static void uct_self_link_start(uct_link_t *link)
{
    link->max_frame   = UCT_SELF_MAX_FRAME;
    link->best_frame  = UCT_SELF_MAX_FRAME;
    link->eager_limit = UCT_SELF_MAX_FRAME;
}

static void uct_self_link_stop(uct_link_t *base)
{
    uct_self_link_t *link = ucs_derived_of(base, uct_self_link_t);

    /* Only the owner could have received what is left, and it has let go. */
    ucs_list_head_init(&link->gets);
    ucs_list_del_init(&link->active);
    uct_link_release(base);
}

static void uct_self_link_destroy(uct_link_t *link)
{
    free(link);
}

static const uct_one_sided_ops_t uct_self_one_sided_ops = {.rndv_get = uct_self_link_get,
                                                           .revoke   = uct_self_link_revoke};

static const uct_link_ops_t uct_self_link_ops = {.flags =
                                                     UCT_LINK_CAN_RNDV_GET | UCT_LINK_CAN_REVOKE,
                                                 .one_sided = &uct_self_one_sided_ops,
                                                 .reserve   = uct_self_link_reserve,
                                                 .commit    = uct_self_link_commit,
                                                 .start     = uct_self_link_start,
                                                 .stop      = uct_self_link_stop,
                                                 .destroy   = uct_self_link_destroy};

static uct_link_t *uct_self_link_new(uct_link_iface_t *iface)
{
    uct_self_link_t *link = malloc(sizeof(*link));

    if (link == NULL) {
        return NULL;
    }

    uct_link_init(&link->super, iface, &uct_self_link_ops);
    ucs_list_head_init(&link->active);
    ucs_list_head_init(&link->gets);
    link->was_full = 0;
    link->head = link->tail = 0;
    return &link->super;
}

static unsigned uct_self_iface_progress(void *arg)
{
    uct_self_iface_t *iface = arg;

    if (ucs_list_is_empty(&iface->active)) {
        if (++iface->super.idle_polls > UCT_SELF_IDLE_POLLS) {
            uct_link_iface_set_polled(&iface->super, 0);
        }
        return 0;
    }

    iface->super.idle_polls = 0;
    uct_self_link_progress(ucs_list_head(&iface->active, uct_self_link_t, active));
    return 1;
}

static ucs_status_t uct_self_iface_arm(uct_link_iface_t *iface)
{
    return ucs_list_is_empty(&ucs_derived_of(iface, uct_self_iface_t)->active) ? UCS_OK
                                                                               : UCS_ERR_BUSY;
}

static size_t uct_self_iface_pack_address(uct_link_iface_t *iface, uint8_t *address)
{
    return 0;
}

static unsigned uct_self_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                          const uint8_t *address, size_t length, uct_path_t *paths)
{
    if (uct_id_compare(&peer->id, &iface->self.id) != 0) {
        return 0;
    }

    paths->iface      = iface;
    paths->is_certain = 1;
    snprintf(paths->name, sizeof(paths->name), "self/memory");
    return 1;
}

static void uct_self_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_self_iface_ops = {.pack_address = uct_self_iface_pack_address,
                                                        .list_paths   = uct_self_iface_list_paths,
                                                        .link_new     = uct_self_link_new,
                                                        .progress     = uct_self_iface_progress,
                                                        .arm          = uct_self_iface_arm,
                                                        .destroy      = uct_self_iface_destroy};

static UCS_CLASS_INIT_FUNC(uct_self_iface_t, const uct_link_iface_args_t *args)
{
    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_self_iface_ops, args);
    ucs_list_head_init(&self->active);
    self->super.latency   = 30e-9;
    self->super.bandwidth = 10e9;
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_self_iface_t)
{
    uct_link_iface_close_links(&self->super);
    uct_link_iface_destroy_links(&self->super);
}

UCS_CLASS_DEFINE(uct_self_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_self_iface_new, uct_self_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_self_iface_destroy, uct_self_iface_t,
                                          uct_link_iface_t);

/* Nothing here can be tuned. */
static ucs_config_field_t uct_self_config_table[] = {{0}};

static ucs_config_global_list_entry_t uct_self_config = {
    .name = "Self transport", .prefix = "SELF_", .table = uct_self_config_table, .size = 1};

uct_component_t uct_self_component = {.name          = "self",
                                      .wire_id       = 0,
                                      .dev_type      = UCT_DEVICE_TYPE_SELF,
                                      .query_devices = uct_component_query_memory,
                                      .iface_config  = &uct_self_config,
                                      .iface_new     = uct_self_iface_new};
