/* The shared-memory component and its interface: settings, the pool, and the socket to which peers
 * connect, whose name follows from the worker's identity. */
#include "shm.h"

#include <ucs/debug/log.h>
#include <ucs/memory/memfd.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/endian.h>
#include <ucs/sys/fd.h>
#include <ucs/sys/unix_sock.h>

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

static ucs_config_field_t uct_shm_config_table[] = {
    {"SOCKET_DIR", "",
     "A folder for the sockets through which local processes meet. Set it to one that they all\n"
     "mount if they are in different network namespaces. A killed process leaves its socket\n"
     "there. Empty: abstract sockets, which leave nothing.",
     ucs_offsetof(uct_shm_config_t, socket_dir), UCS_CONFIG_TYPE_STRING},

    {"DIR", "",
     "UCX's name for a folder that containers share. Without SOCKET_DIR, processes in different\n"
     "network namespaces meet there. One that cannot hold a socket is passed over.",
     ucs_offsetof(uct_shm_config_t, second_dir), UCS_CONFIG_TYPE_STRING},

    {"DIRECT_COPY", "y",
     "Whether long messages, puts and gets may be copied straight between two processes' buffers.\n"
     "For that, a process lets others of its user ptrace it, once Yama has refused one of its\n"
     "peers.",
     ucs_offsetof(uct_shm_config_t, direct_copy), UCS_CONFIG_TYPE_BOOL},

    {0}};

UCS_CONFIG_DECLARE_TABLE(uct_shm_config_table, "Shared-memory transport", "POSIX_",
                         uct_shm_config_t);

typedef struct {
    char text[32];
} uct_shm_socket_name_t;

/* Anyone can list these names, so they give away only half of the identity. */
static uct_shm_socket_name_t uct_shm_socket_name(const uct_id_t *id)
{
    uct_shm_socket_name_t name;

    snprintf(name.text, sizeof(name.text), "weft-%016" PRIx64, ucs_load_le64(id->bytes));
    return name;
}

static size_t uct_shm_iface_pack_address(uct_link_iface_t *iface, uint8_t *address)
{
    return 0;
}

static unsigned uct_shm_iface_list_paths(uct_link_iface_t *iface, const uct_peer_t *peer,
                                         const uint8_t *address, size_t length, uct_path_t *paths)
{
    if (peer->host_id != iface->self.host_id) {
        return 0;
    }

    paths->iface      = iface;
    paths->rank       = 1;
    paths->is_certain = 1;
    snprintf(paths->name, sizeof(paths->name), "posix/memory");
    return 1;
}

static ucs_status_t uct_shm_iface_connect(uct_link_t *link, const uct_path_t *path)
{
    const uct_shm_iface_t *iface = ucs_derived_of(link->iface, uct_shm_iface_t);
    int is_abstract     = iface->is_second_dir && (link->peer.net_id == link->iface->self.net_id);
    const char  *folder = is_abstract ? "" : iface->socket_dir;
    ucs_status_t status;

    status = ucs_unix_connect(folder, uct_shm_socket_name(&link->peer.id).text, &link->fd);
    if (status == UCS_OK) {
        return UCS_OK;
    }
    if (status == UCS_ERR_NO_RESOURCE) {
        return uct_link_explain(link, UCS_ERR_BUSY, "the peer has many connections to accept");
    }
    if ((status == UCS_ERR_UNREACHABLE) && (link->peer.net_id != link->iface->self.net_id)) {
        return uct_link_explain(link, status,
                                "the peer has ended, or is in another network namespace and needs "
                                "a UCX_POSIX_SOCKET_DIR in common");
    }
    return uct_link_explain(link, status, "%s", ucs_sys_strerror(errno));
}

static void uct_shm_iface_destroy(uct_link_iface_t *iface);

static const uct_link_iface_ops_t uct_shm_iface_ops = {.pack_address = uct_shm_iface_pack_address,
                                                       .list_paths   = uct_shm_iface_list_paths,
                                                       .link_new     = uct_shm_link_new,
                                                       .connect      = uct_shm_iface_connect,
                                                       .progress     = uct_shm_progress,
                                                       .arm          = uct_shm_arm,
                                                       .destroy      = uct_shm_iface_destroy};

static ucs_status_t uct_shm_iface_make_segment(uct_shm_iface_t *iface)
{
    ucs_status_t status =
        ucs_memfd_create("weft-pool", sizeof(*iface->segment), &iface->segment_fd);

    if (status != UCS_OK) {
        return status;
    }

    status = uct_shm_map(iface->segment_fd, sizeof(*iface->segment), (void **)&iface->segment);
    if (status != UCS_OK) {
        ucs_fd_close(&iface->segment_fd);
        return status;
    }

    ucs_numa_prefer_local(iface->segment, sizeof(*iface->segment));
    iface->segment->takes_writes = iface->shares_copies;
    if ((iface->super.handlers->locate_directory != NULL) && iface->allows_direct) {
        iface->segment->directory =
            (uintptr_t)iface->super.handlers->locate_directory(iface->super.handlers_arg);
    }

    for (unsigned chunk = UCT_SHM_NUM_CHUNKS; chunk-- > 0;) {
        iface->free_chunks[iface->num_free_chunks++] = chunk;
    }
    return UCS_OK;
}

static void uct_shm_iface_drop_segment(uct_shm_iface_t *iface)
{
    munmap(iface->segment, sizeof(*iface->segment));
    ucs_fd_close(&iface->segment_fd);
}

static ucs_status_t uct_shm_iface_listen(uct_shm_iface_t *iface)
{
    ucs_status_t status;
    int          fd;

    const char *folder = iface->is_second_dir ? "" : iface->socket_dir;

    status = ucs_unix_listen(folder, uct_shm_socket_name(&iface->super.self.id).text, &fd);
    if (status != UCS_OK) {
        ucs_error("posix/memory cannot listen (UCX_POSIX_SOCKET_DIR is '%s'): %s", folder,
                  ucs_sys_strerror(errno));
        return status;
    }
    return uct_link_iface_listen(&iface->super, fd);
}

static void uct_shm_iface_listen_in_second_dir(uct_shm_iface_t *iface)
{
    int fd;

    if ((ucs_unix_listen(iface->socket_dir, uct_shm_socket_name(&iface->super.self.id).text, &fd) !=
         UCS_OK) ||
        (uct_link_iface_listen(&iface->super, fd) != UCS_OK)) {
        ucs_diag("posix/memory does without UCX_POSIX_DIR, '%s': %s", iface->socket_dir,
                 ucs_sys_strerror(errno));
    }
}

static UCS_CLASS_INIT_FUNC(uct_shm_iface_t, const uct_link_iface_args_t *args)
{
    const uct_shm_config_t *config = args->config;
    ucs_status_t            status;

    UCS_CLASS_CALL_SUPER_INIT(uct_link_iface_t, &uct_shm_iface_ops, args);
    self->super.latency   = 150e-9;
    self->super.bandwidth = 10e9;
    ucs_list_head_init(&self->blocked);
    ucs_list_head_init(&self->copying);
    ucs_list_head_init(&self->with_unread);
    for (unsigned bell = 0; bell < UCT_SHM_BELLS; ++bell) {
        ucs_list_head_init(&self->cold[bell]);
    }

    self->allows_direct = config->direct_copy && !(args->flags & UCT_IFACE_NO_DIRECT);

    /* Valgrind would not see a peer's writes, and would report the padding in this side's. */
    self->shares_copies = !uct_shm_is_under_memcheck();

    self->is_second_dir = (config->socket_dir[0] == '\0') && (config->second_dir[0] != '\0');
    self->socket_dir    = strdup(self->is_second_dir ? config->second_dir : config->socket_dir);
    if (self->socket_dir == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_shm_iface_make_segment(self);
    if (status != UCS_OK) {
        ucs_error("posix/memory cannot create its shared memory: %s%s", ucs_sys_strerror(errno),
                  (errno == EFBIG) ? "; raise 'ulimit -f' to 8 MiB or more" : "");
        goto err_free_dir;
    }

    /* Last, because peers are answered from here on. */
    status = uct_shm_iface_listen(self);
    if (status != UCS_OK) {
        goto err_drop_segment;
    }
    if (self->is_second_dir) {
        uct_shm_iface_listen_in_second_dir(self);
    }
    return UCS_OK;

err_drop_segment:
    uct_shm_iface_drop_segment(self);
err_free_dir:
    free(self->socket_dir);
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_shm_iface_t)
{
    ucs_unix_unlink(self->socket_dir, uct_shm_socket_name(&self->super.self.id).text);
    uct_link_iface_close_links(&self->super);
    uct_link_iface_destroy_links(&self->super);
    uct_shm_iface_drop_segment(self);
    free(self->socket_dir);
}

UCS_CLASS_DEFINE(uct_shm_iface_t, uct_link_iface_t);
static UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_shm_iface_new, uct_shm_iface_t, uct_link_iface_t,
                                       const uct_link_iface_args_t *);
static UCS_CLASS_DEFINE_NAMED_DELETE_FUNC(uct_shm_iface_destroy, uct_shm_iface_t, uct_link_iface_t);

uct_component_t uct_shm_component = {.name        = "posix",
                                     .wire_id     = 1,
                                     .dev_type    = UCT_DEVICE_TYPE_SHM,
                                     .aliases     = (const char *const[]){"sm", "shm", "mm", NULL},
                                     .substitutes = (const char *const[]){"sysv", "xpmem", NULL},
                                     .twin        = "sysv",
                                     .direct_names =
                                         (const char *const[]){"cma", "sm", "shm", NULL},
                                     .query_devices = uct_component_query_memory,
                                     .iface_config  = UCS_CONFIG_GET_TABLE(uct_shm_config_table),
                                     .iface_new     = uct_shm_iface_new,
                                     .segment_ops   = &uct_shm_segment_ops};
