/* Memory that local peers map for themselves: the owner's side. Segments lie in arenas, which the
 * service thread hands to any process of this user that shows the random token of one of them. */
#include "shm_segment.h"
#include "shm.h"

#include <ucs/datastruct/hash.h>
#include <ucs/debug/log.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The socket at which a process's segments are asked for. It lasts as long as they do. */
typedef struct {
    uint64_t             id;
    unsigned             fork_generation;
    char                *socket_dir;
    ucs_async_context_t *async; /* its lock guards the table */
    ucs_hash_t           segments;
    ucs_list_link_t      arenas; /* under uct_shm_exporter_lock */
    uct_acceptor_t       acceptor;
} uct_shm_exporter_t;

typedef struct {
    uct_segment_t       super;
    uct_shm_exporter_t *exporter;
    ucs_hash_elem_t     elem; /* keyed by the token */
    uct_shm_extent_t    extent;
} uct_shm_segment_t;

typedef struct {
    uct_pending_accept_t pending;
    ucs_async_watch_t    watch;
    int                  fd;
} uct_shm_visitor_t;

static pthread_mutex_t     uct_shm_exporter_lock = PTHREAD_MUTEX_INITIALIZER;
static uct_shm_exporter_t *uct_shm_exporter;

uct_shm_exporter_name_t uct_shm_exporter_name(uint64_t id)
{
    uct_shm_exporter_name_t name;

    snprintf(name.text, sizeof(name.text), "weft-mem-%016" PRIx64, id);
    return name;
}

static void uct_shm_visitor_drop(uct_pending_accept_t *pending)
{
    uct_shm_visitor_t *visitor = ucs_container_of(pending, uct_shm_visitor_t, pending);

    uct_pending_accept_remove(pending);
    ucs_async_watch_stop(&visitor->watch);
    ucs_fd_close(&visitor->fd);
    free(visitor);
}

static void uct_shm_visitor_serve(ucs_async_watch_t *watch, uint32_t events)
{
    uct_shm_visitor_t  *visitor  = ucs_container_of(watch, uct_shm_visitor_t, watch);
    uct_shm_exporter_t *exporter = visitor->pending.acceptor->arg;
    ucs_hash_elem_t    *elem     = NULL;
    uint8_t             token[8];
    size_t              length;
    ucs_status_t        status;
    pid_t               pid;

    status = ucs_unix_recv(visitor->fd, token, sizeof(token), &length, NULL, NULL);
    if (status == UCS_ERR_NO_MESSAGE) {
        return;
    }

    if ((status == UCS_OK) && (length == sizeof(token)) &&
        uct_shm_is_same_user(visitor->fd, &pid)) {
        elem = ucs_hash_find(&exporter->segments, ucs_load_le64(token));
    }
    if (elem != NULL) {
        ucs_unix_send(visitor->fd, "", 1,
                      &ucs_container_of(elem, uct_shm_segment_t, elem)->extent.fd, 1);
    }
    uct_shm_visitor_drop(&visitor->pending);
}

static void uct_shm_visitor_accept(uct_acceptor_t *acceptor, int fd)
{
    uct_shm_visitor_t *visitor = calloc(1, sizeof(*visitor));

    if (visitor == NULL) {
        ucs_fd_close(&fd);
        return;
    }

    visitor->fd = fd;
    uct_pending_accept_add(&visitor->pending, acceptor, uct_shm_visitor_drop);
    ucs_async_watch_init(&visitor->watch, acceptor->async, uct_shm_visitor_serve);
    if (ucs_async_watch_start(&visitor->watch, fd, EPOLLIN) != UCS_OK) {
        uct_shm_visitor_drop(&visitor->pending);
    }
}

static ucs_status_t uct_shm_exporter_create(const char *socket_dir, uct_shm_exporter_t **exporter_p)
{
    uct_shm_exporter_t *exporter = calloc(1, sizeof(*exporter) + strlen(socket_dir) + 1);
    ucs_status_t        status;
    int                 fd;

    if (exporter == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    exporter->socket_dir      = memcpy(exporter + 1, socket_dir, strlen(socket_dir) + 1);
    exporter->fork_generation = ucs_fork_generation();
    ucs_random_bytes(&exporter->id, sizeof(exporter->id));
    ucs_hash_init(&exporter->segments);
    ucs_list_head_init(&exporter->arenas);

    status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &exporter->async);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = ucs_unix_listen(socket_dir, uct_shm_exporter_name(exporter->id).text, &fd);
    if (status == UCS_OK) {
        status = uct_acceptor_start(&exporter->acceptor, exporter->async, fd,
                                    uct_shm_visitor_accept, exporter);
    }
    if (status != UCS_OK) {
        goto err_destroy_async;
    }

    *exporter_p = exporter;
    return UCS_OK;

err_destroy_async:
    ucs_async_context_destroy(exporter->async);
err_free:
    free(exporter);
    return status;
}

static void uct_shm_exporter_destroy_if_unused(uct_shm_exporter_t *exporter)
{
    if (exporter->segments.count > 0) {
        return;
    }

    uct_shm_exporter = (exporter == uct_shm_exporter) ? NULL : uct_shm_exporter;
    uct_acceptor_stop(&exporter->acceptor);
    ucs_unix_unlink(exporter->socket_dir, uct_shm_exporter_name(exporter->id).text);
    ucs_async_context_destroy(exporter->async);
    ucs_hash_cleanup(&exporter->segments);
    free(exporter);
}

static ucs_status_t uct_shm_segment_place(uct_shm_segment_t *segment, uct_shm_exporter_t *exporter)
{
    ucs_status_t status =
        uct_shm_extent_alloc(&exporter->arenas, uct_shm_exporter_name(exporter->id).text,
                             segment->super.length, &segment->extent);

    if (status != UCS_OK) {
        uct_shm_exporter_destroy_if_unused(exporter);
        return status;
    }

    segment->exporter = exporter;
    segment->elem.key = segment->extent.entry.token;
    ucs_async_lock(exporter->async);
    ucs_hash_insert(&exporter->segments, &segment->elem);
    ucs_async_unlock(exporter->async);
    return UCS_OK;
}

static ucs_status_t uct_shm_segment_export(uct_shm_segment_t *segment, const char *socket_dir)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_shm_exporter_lock);
    if ((uct_shm_exporter == NULL) ||
        (uct_shm_exporter->fork_generation != ucs_fork_generation()) ||
        (strcmp(uct_shm_exporter->socket_dir, socket_dir) != 0)) {
        status = uct_shm_exporter_create(socket_dir, &uct_shm_exporter);
    }
    if (status == UCS_OK) {
        status = uct_shm_segment_place(segment, uct_shm_exporter);
    }
    pthread_mutex_unlock(&uct_shm_exporter_lock);
    return status;
}

static void uct_shm_segment_withdraw(uct_shm_segment_t *segment)
{
    uct_shm_exporter_t *exporter = segment->exporter;

    pthread_mutex_lock(&uct_shm_exporter_lock);
    ucs_async_lock(exporter->async);
    ucs_hash_remove(&exporter->segments, &segment->elem);
    ucs_async_unlock(exporter->async);

    uct_shm_extent_free(&segment->extent);
    uct_shm_exporter_destroy_if_unused(exporter);
    pthread_mutex_unlock(&uct_shm_exporter_lock);
}

static ucs_status_t uct_shm_segment_alloc(const void *config, void *fixed, size_t length,
                                          uct_segment_t **segment_p)
{
    uct_shm_segment_t *segment;
    ucs_status_t       status;

    if (!uct_shm_mapping_take()) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    segment = calloc(1, sizeof(*segment));
    if (segment == NULL) {
        status = UCS_ERR_NO_MEMORY;
        goto err_return_mapping;
    }

    segment->super.length = length;
    status = uct_shm_segment_export(segment, ((const uct_shm_config_t *)config)->socket_dir);
    if (status != UCS_OK) {
        goto err_free;
    }

    /* Last, because what it replaces cannot be put back. */
    segment->super.address =
        mmap(fixed, length, PROT_READ | PROT_WRITE, MAP_SHARED | ((fixed != NULL) ? MAP_FIXED : 0),
             segment->extent.fd, segment->extent.entry.offset);
    if (segment->super.address == MAP_FAILED) {
        status = ucs_sys_error(errno);
        goto err_withdraw;
    }

    ucs_numa_prefer_local(segment->super.address, length);
    *segment_p = &segment->super;
    return UCS_OK;

err_withdraw:
    uct_shm_segment_withdraw(segment);
err_free:
    free(segment);
err_return_mapping:
    uct_shm_mapping_return();
    return status;
}

static void uct_shm_segment_free(uct_segment_t *base)
{
    uct_shm_segment_t *segment = ucs_derived_of(base, uct_shm_segment_t);

    /* In a forked child, the pages, the socket and the arena are still the parent's. */
    int is_own = (segment->exporter->fork_generation == ucs_fork_generation());

    if (is_own) {
        ucs_numa_forget(base->address, base->length);
    }
    munmap(base->address, base->length);
    uct_shm_mapping_return();
    if (is_own) {
        uct_shm_segment_withdraw(segment);
    }
    free(segment);
}

static void uct_shm_segment_pack(const uct_segment_t *base, uint8_t key[UCT_SEGMENT_KEY_SIZE])
{
    const uct_shm_segment_t *segment = (const uct_shm_segment_t *)base;

    ucs_store_le64(key + UCT_SHM_KEY_HOST, ucs_sys_host_id());
    ucs_store_le64(key + UCT_SHM_KEY_EXPORTER, segment->exporter->id);
    ucs_store_le64(key + UCT_SHM_KEY_TOKEN, segment->elem.key);
    ucs_store_le32(key + UCT_SHM_KEY_FD, segment->extent.fd);
    ucs_store_le32(key + UCT_SHM_KEY_SLOT, segment->extent.slot);
}

const uct_segment_ops_t uct_shm_segment_ops = {.alloc  = uct_shm_segment_alloc,
                                               .free   = uct_shm_segment_free,
                                               .pack   = uct_shm_segment_pack,
                                               .attach = uct_shm_segment_attach,
                                               .detach = uct_shm_view_detach};
