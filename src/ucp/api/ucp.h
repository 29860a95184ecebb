/* UCP, the protocol API: tagged messages, active messages, streams, remote memory access and
 * atomics, over whichever transports reach the peer. Names, values and layouts are those of UCX
 * 1.22.
 *
 * A program makes a context, a worker in it, and an endpoint for each peer; starts operations; and
 * calls ucp_worker_progress() until they end.
 *
 * Masks. In a structure that begins with a mask, only the fields whose bits are set are read or, by
 * a query, written.
 *
 * Results. A call that returns ucs_status_ptr_t gives NULL if the operation is already done (no
 * callback follows), an error (UCS_PTR_IS_ERR), or a request. Until a request completes, the buffer
 * belongs to the library. Every request is given back with ucp_request_free().
 *
 * Threads. A worker's thread mode covers its endpoints, listeners and requests. Callbacks may start
 * operations and free requests, but must not block; from a callback, progress does nothing. */

#ifndef UCP_API_UCP_H
#define UCP_API_UCP_H

#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

/* Programs that were written for UCX count on these. */
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

BEGIN_C_DECLS

/* ---- Library and configuration --------------------------------------------------------------- */

/* The UCX release that the loaded library is compatible with. */
void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number);
const char *ucp_get_version_string(void);

enum ucp_lib_attr_field { UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0) };

typedef struct ucp_lib_attr {
    uint64_t          field_mask;
    ucs_thread_mode_t max_thread_level;
} ucp_lib_attr_t;

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);

/* Reads the UCX_ settings from ucx.conf and the environment. Given a prefix, PREFIX_UCX_NAME
 * overrides UCX_NAME. filename is ignored. A bad value gives UCS_ERR_INVALID_PARAM. */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/* Changes one setting, named without "UCX_". */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags);
void ucp_config_release(ucp_config_t *config);

/* ---- Contexts -------------------------------------------------------------------------------- */

/* What the program will use. */
enum ucp_feature {
    UCP_FEATURE_TAG           = UCS_BIT(0),
    UCP_FEATURE_RMA           = UCS_BIT(1),
    UCP_FEATURE_AMO32         = UCS_BIT(2), /* 32-bit atomics */
    UCP_FEATURE_AMO64         = UCS_BIT(3), /* 64-bit atomics */
    UCP_FEATURE_WAKEUP        = UCS_BIT(4), /* sleeping until there is work */
    UCP_FEATURE_STREAM        = UCS_BIT(5),
    UCP_FEATURE_AM            = UCS_BIT(6), /* active messages */
    UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /* exported memory handles; not supported */
    UCP_FEATURE_DEVICE        = UCS_BIT(8)  /* accepted, but the ucp_device_* calls refuse */
};

enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES          = UCS_BIT(0),
    UCP_PARAM_FIELD_REQUEST_SIZE      = UCS_BIT(1),
    UCP_PARAM_FIELD_REQUEST_INIT      = UCS_BIT(2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP   = UCS_BIT(3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK   = UCS_BIT(4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
    UCP_PARAM_FIELD_NAME              = UCS_BIT(8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID     = UCS_BIT(9)
};

typedef struct ucp_params {
    uint64_t                       field_mask;
    uint64_t                       features;     /* enum ucp_feature */
    size_t                         request_size; /* the program's bytes in each request */
    ucp_request_init_callback_t    request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    uint64_t                       tag_sender_mask;   /* a hint: the tag bits that name a sender */
    int                            mt_workers_shared; /* threads will share the context */
    size_t                         estimated_num_eps; /* a hint: peers in the job */
    size_t                         estimated_num_ppn; /* a hint: processes on each host */
    const char                    *name;              /* for diagnostics */
    size_t                         node_local_id;     /* a hint: rank on this host */
} ucp_params_t;

/* What ucp_init() calls, with the version that the program was compiled for. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p);

/* Creates a context. config may be NULL, to read the settings afresh, and may be released after the
 * call. Fails if the settings leave no transport. */
static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config,
                                    ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/* Destroy the context's workers first. Memory that is still mapped is unmapped. */
void ucp_cleanup(ucp_context_h context_p);

enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE        = UCS_BIT(0),
    UCP_ATTR_FIELD_THREAD_MODE         = UCS_BIT(1),
    UCP_ATTR_FIELD_MEMORY_TYPES        = UCS_BIT(2),
    UCP_ATTR_FIELD_NAME                = UCS_BIT(3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
    uint64_t          field_mask;
    size_t            request_size; /* the library's bytes, which precede a request */
    ucs_thread_mode_t thread_mode;
    uint64_t          memory_types; /* bitmap of usable ucs_memory_type_t */
    char              name[UCP_ENTITY_NAME_MAX];
    size_t            device_counter_size;
} ucp_context_attr_t;

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr);

/* Lists the context's resources. */
void ucp_context_print_info(const ucp_context_h context, FILE *stream);

/* ---- Workers --------------------------------------------------------------------------------- */

enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE  = UCS_BIT(0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK     = UCS_BIT(1),
    UCP_WORKER_PARAM_FIELD_EVENTS       = UCS_BIT(2),
    UCP_WORKER_PARAM_FIELD_USER_DATA    = UCS_BIT(3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD     = UCS_BIT(4),
    UCP_WORKER_PARAM_FIELD_FLAGS        = UCS_BIT(5),
    UCP_WORKER_PARAM_FIELD_NAME         = UCS_BIT(6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID    = UCS_BIT(8)
};

typedef enum {
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0) /* Weft never warns of unfreed requests */
} ucp_worker_flags_t;

typedef struct ucp_worker_params {
    uint64_t          field_mask;
    ucs_thread_mode_t thread_mode;
    ucs_cpu_set_t     cpu_mask;     /* a hint: where the worker will run */
    unsigned          events;       /* ucp_wakeup_event_t; any kind of event wakes */
    void             *user_data;    /* epoll data for event_fd */
    int               event_fd;     /* the program's epoll set, to report events to */
    uint64_t          flags;        /* ucp_worker_flags_t */
    const char       *name;         /* for diagnostics */
    size_t            am_alignment; /* of received active message data */
    uint64_t          client_id;    /* shown to listeners on request */
} ucp_worker_params_t;

/* Destroying a worker also destroys its endpoints, listeners and requests, with no callbacks. */
ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);
void         ucp_worker_destroy(ucp_worker_h worker);

/* Advances operations and runs their callbacks, without blocking. Returns nonzero if anything
 * happened. */
unsigned ucp_worker_progress(ucp_worker_h worker);

enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE     = UCS_BIT(0),
    UCP_WORKER_ATTR_FIELD_ADDRESS         = UCS_BIT(1),
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS   = UCS_BIT(2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER   = UCS_BIT(3),
    UCP_WORKER_ATTR_FIELD_NAME            = UCS_BIT(4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5)
};

typedef enum {
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0) /* leave out same-host transports */
} ucp_worker_address_flags_t;

typedef struct ucp_worker_attr {
    uint64_t          field_mask;
    ucs_thread_mode_t thread_mode;   /* the mode granted */
    uint32_t          address_flags; /* in: ucp_worker_address_flags_t */
    ucp_address_t    *address;       /* to be copied to peers, then released */
    size_t            address_length;
    size_t            max_am_header; /* bytes */
    char              name[UCP_ENTITY_NAME_MAX];
    size_t            max_debug_string; /* bytes that ucp_request_query() may need */
} ucp_worker_attr_t;

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);
void         ucp_worker_print_info(ucp_worker_h worker, FILE *stream);

/* Frees an address from ucp_worker_query() or ucp_worker_get_address(). */
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);

enum ucp_worker_address_attr_field { UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0) };

typedef struct ucp_worker_address_attr {
    uint64_t field_mask;
    uint64_t worker_uid; /* the same in every address of one worker */
} ucp_worker_address_attr_t;

ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);

/* ---- Sleeping (UCP_FEATURE_WAKEUP) ----------------------------------------------------------- */

/* A descriptor that becomes readable when an armed worker has work. The worker owns it.
 * UCS_ERR_UNSUPPORTED if the worker was given an event_fd. */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);

/* Call once progress has returned 0, before each sleep on the descriptor. UCS_ERR_BUSY means that
 * there is work already: call progress and try again. */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/* Arms the worker and sleeps. Call once progress has returned 0; it may return early. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/* Pauses in a loop that waits for a peer to write to address. It may return at once. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);

/* Wakes the worker. Any thread may call it, whatever the thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

/* ---- Datatypes ------------------------------------------------------------------------------- */

/* The low bits of a ucp_datatype_t give its class. */
enum ucp_dt_type {
    UCP_DATATYPE_CONTIG     = 0,
    UCP_DATATYPE_STRIDED    = 1, /* reserved */
    UCP_DATATYPE_IOV        = 2,
    UCP_DATATYPE_SGL        = 4, /* not supported */
    UCP_DATATYPE_GENERIC    = 7,
    UCP_DATATYPE_SHIFT      = 3,
    UCP_DATATYPE_CLASS_MASK = UCS_MASK(UCP_DATATYPE_SHIFT)
};

/* The buffer is an array of elements of _size bytes. */
#define ucp_dt_make_contig(_size) \
    (((ucp_datatype_t)(_size) << UCP_DATATYPE_SHIFT) | UCP_DATATYPE_CONTIG)

/* The buffer is an array of ucp_dt_iov_t, which must last as long as the operation. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

typedef struct ucp_dt_iov {
    void  *buffer;
    size_t length;
} ucp_dt_iov_t;

/* The buffer is a ucp_dt_local_sgl_t, and the request's "remote" a ucp_dt_remote_sgl_t: parallel
 * arrays with an entry for each piece of a one-sided transfer. Calls refuse it with
 * UCS_ERR_UNSUPPORTED. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS   = UCS_BIT(2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS  = UCS_BIT(3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

typedef struct {
    uint64_t         field_mask;
    void *const     *buffers;
    const size_t    *lengths;
    ucp_mem_h const *memhs;
    const size_t    *counts;
    const size_t    *strides;
} ucp_dt_local_sgl_t;

enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS      = UCS_BIT(1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS        = UCS_BIT(2)
};

typedef struct {
    uint64_t          field_mask;
    const uint64_t   *remote_addrs;
    const size_t     *lengths;
    ucp_rkey_h const *rkeys;
} ucp_dt_remote_sgl_t;

/* A layout that the program packs and unpacks itself. Offsets count packed bytes. */
typedef struct ucp_generic_dt_ops {
    /* Each returns the state of one transfer, which the other calls are given. */
    void *(*start_pack)(void *context, const void *buffer, size_t count);
    void *(*start_unpack)(void *context, void *buffer, size_t count);

    /* The whole transfer's size, or a receive's capacity. */
    size_t (*packed_size)(void *state);

    /* Returns the number of bytes written, which may be fewer than max_length. */
    size_t (*pack)(void *state, size_t offset, void *dest, size_t max_length);
    ucs_status_t (*unpack)(void *state, size_t offset, const void *src, size_t length);

    /* Called once for each start. */
    void (*finish)(void *state);
} ucp_generic_dt_ops_t;

/* Copies ops. context is passed to its start functions. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p);

/* Does nothing to a datatype that is not generic. */
void ucp_dt_destroy(ucp_datatype_t datatype);

enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER      = UCS_BIT(1),
    UCP_DATATYPE_ATTR_FIELD_COUNT       = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
    uint64_t    field_mask;
    size_t      packed_size; /* out: bytes on the wire */
    const void *buffer;      /* in: needed unless the type is contiguous */
    size_t      count;       /* in: elements; 1 by default */
} ucp_datatype_attr_t;

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

/* ---- Requests -------------------------------------------------------------------------------- */

typedef enum {
    UCP_OP_ATTR_FIELD_REQUEST         = UCS_BIT(0),
    UCP_OP_ATTR_FIELD_CALLBACK        = UCS_BIT(1),
    UCP_OP_ATTR_FIELD_USER_DATA       = UCS_BIT(2),
    UCP_OP_ATTR_FIELD_DATATYPE        = UCS_BIT(3),
    UCP_OP_ATTR_FIELD_FLAGS           = UCS_BIT(4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER    = UCS_BIT(5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE     = UCS_BIT(6),
    UCP_OP_ATTR_FIELD_RECV_INFO       = UCS_BIT(7),
    UCP_OP_ATTR_FIELD_MEMH            = UCS_BIT(8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
    UCP_OP_ATTR_FIELD_REMOTE          = UCS_BIT(10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT    = UCS_BIT(11),

    /* Return a request even if the operation ends at once, and call back from the next progress. */
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),

    /* A hint: an early return of the buffer matters more than early delivery. */
    UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17),

    /* End at once, or fail with UCS_ERR_NO_RESOURCE. */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18),

    /* A hint: more operations follow, so favor bandwidth. */
    UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19)
} ucp_op_attr_t;

/* The optional arguments of every _nbx call. */
typedef struct {
    uint32_t op_attr_mask; /* ucp_op_attr_t */
    uint32_t flags;        /* particular to each call */

    /* Storage to use in place of a pooled request, never passed to ucp_request_free(). The library
     * uses the ucp_context_attr_t.request_size bytes before this address. */
    void *request;
    union {
        ucp_send_nbx_callback_t         send;
        ucp_tag_recv_nbx_callback_t     recv;
        ucp_stream_recv_nbx_callback_t  recv_stream;
        ucp_am_recv_data_nbx_callback_t recv_am;
    } cb;
    ucp_datatype_t    datatype;     /* without it, counts are in bytes */
    void             *user_data;    /* passed to the callback */
    void             *reply_buffer; /* an atomic's old value */
    ucs_memory_type_t memory_type;  /* of the buffer */
    union {
        size_t              *length;
        ucp_tag_recv_info_t *tag_info;
    } recv_info;                    /* filled when a receive ends at once */
    ucp_mem_h      memh;            /* the buffer's mapping, if it has one */
    ucp_datatype_t remote_datatype; /* for ucp_dt_make_sgl() */
    const void    *remote;
    size_t         remote_count;
} ucp_request_param_t;

/* UCS_INPROGRESS, or how the operation ended. Makes no progress. */
ucs_status_t ucp_request_check_status(void *request);

/* Ends with UCS_ERR_CANCELED a tagged receive or send that has not been matched (for a send, the
 * receiver decides), a stream receive, or an active message or stream send of which nothing has
 * left. Other operations run their course. The request must still be freed. */
void ucp_request_cancel(ucp_worker_h worker, void *request);

/* Gives a request back. An unfinished operation goes on, but its callback is not called. */
void ucp_request_free(void *request);

typedef enum {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING      = UCS_BIT(0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1),
    UCP_REQUEST_ATTR_FIELD_STATUS           = UCS_BIT(2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE         = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
    uint64_t          field_mask;
    char             *debug_string;      /* the caller's buffer, for a description */
    size_t            debug_string_size; /* in: its size */
    ucs_status_t      status;
    ucs_memory_type_t mem_type;
} ucp_request_attr_t;

ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);

/* ---- Listeners ------------------------------------------------------------------------------- */

enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR      = UCS_BIT(0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER   = UCS_BIT(2)
};

typedef struct ucp_listener_params {
    uint64_t                      field_mask;
    ucs_sock_addr_t               sockaddr;       /* required; port 0 picks a free one */
    ucp_listener_accept_handler_t accept_handler; /* deprecated; excludes conn_handler */
    ucp_listener_conn_handler_t   conn_handler;
} ucp_listener_params_t;

/* Destroying a listener rejects and frees its unanswered requests. Accepted endpoints go on. */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p);
void         ucp_listener_destroy(ucp_listener_h listener);

enum ucp_listener_attr_field { UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0) };

typedef struct ucp_listener_attr {
    uint64_t                field_mask;
    struct sockaddr_storage sockaddr; /* with the port that was bound */
} ucp_listener_attr_t;

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);

enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID   = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
    uint64_t                field_mask;
    struct sockaddr_storage client_address;
    uint64_t                client_id; /* 0 without UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID */
} ucp_conn_request_attr_t;

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr);

/* Frees the request. The client's endpoint fails with UCS_ERR_REJECTED. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

/* ---- Endpoints ------------------------------------------------------------------------------- */

enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS    = UCS_BIT(0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER       = UCS_BIT(2),
    UCP_EP_PARAM_FIELD_USER_DATA         = UCS_BIT(3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR         = UCS_BIT(4),
    UCP_EP_PARAM_FIELD_FLAGS             = UCS_BIT(5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST      = UCS_BIT(6),
    UCP_EP_PARAM_FIELD_NAME              = UCS_BIT(7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR   = UCS_BIT(8)
};

enum ucp_ep_params_flags_field {
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER  = UCS_BIT(0), /* connect to sockaddr, not to address */
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK    = UCS_BIT(1), /* two endpoints to oneself form a pair */
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2)  /* show the worker's client_id */
};

/* Does not wait for the connection: operations may be started at once, and a failure to connect may
 * be reported later. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p);

typedef enum {
    UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0) /* cancel operations instead of flushing */
} ucp_ep_close_flags_t;

/* Frees the endpoint once its operations have completed and what it sent has reached the peer's
 * host. Stream receives are cancelled. The endpoint must not be used after this call. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME            = UCS_BIT(0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR  = UCS_BIT(1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
    UCP_EP_ATTR_FIELD_TRANSPORTS      = UCS_BIT(3),
    UCP_EP_ATTR_FIELD_USER_DATA       = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
    uint64_t                field_mask;
    char                    name[UCP_ENTITY_NAME_MAX];
    struct sockaddr_storage local_sockaddr; /* client-server endpoints only */
    struct sockaddr_storage remote_sockaddr;
    ucp_transports_t        transports;
    void                   *user_data;
} ucp_ep_attr_t;

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr);
void         ucp_ep_print_info(ucp_ep_h ep, FILE *stream);

typedef enum ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0)
} ucp_ep_perf_param_field_t;

typedef struct {
    uint64_t field_mask;
    size_t   message_size;
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0)
} ucp_ep_perf_attr_field_t;

typedef struct {
    uint64_t field_mask;
    double   estimated_time; /* seconds */
} ucp_ep_evaluate_perf_attr_t;

/* Estimates how long one message takes. Sends nothing. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr);

/* ---- Tagged messages (UCP_FEATURE_TAG) ------------------------------------------------------- */

struct ucp_tag_recv_info {
    ucp_tag_t sender_tag;
    size_t    length; /* bytes that the sender sent */
};

/* Messages of one endpoint are matched in the order sent. Completion frees the buffer, but does not
 * mean that the message was received. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param);

/* Completes only after a receive has matched the message. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param);

/* Receives the oldest message, from any peer, whose tag equals tag in the bits of tag_mask. A
 * message larger than the buffer ends it with UCS_ERR_MESSAGE_TRUNCATED. */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param);

/* Looks for a message that has arrived, or returns NULL. Makes no progress. With remove set, the
 * message is withheld from other receives and must be passed to ucp_tag_msg_recv_nbx(). */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info);

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param);

/* As ucp_request_check_status(), and fills info once the receive has ended. */
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);

/* ---- Active messages (UCP_FEATURE_AM) -------------------------------------------------------- */

enum ucp_am_cb_flags {
    UCP_AM_FLAG_WHOLE_MSG       = UCS_BIT(0), /* messages always come in one piece */
    UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1)  /* the handler may always keep the data */
};

enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID    = UCS_BIT(0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
    UCP_AM_HANDLER_PARAM_FIELD_CB    = UCS_BIT(2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG   = UCS_BIT(3)
};

typedef struct ucp_am_handler_param {
    uint64_t               field_mask;
    unsigned               id;    /* 0 to 65535 */
    uint32_t               flags; /* enum ucp_am_cb_flags */
    ucp_am_recv_callback_t cb;    /* NULL removes the handler */
    void                  *arg;
} ucp_am_handler_param_t;

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h                  worker,
                                            const ucp_am_handler_param_t *param);

typedef enum {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0),

    /* The handler may keep the data, until ucp_am_data_release(). */
    UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16),

    /* The data is still with the sender; the handler has a descriptor for ucp_am_recv_data_nbx().
     */
    UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)
} ucp_am_recv_attr_t;

struct ucp_am_recv_param {
    uint64_t recv_attr; /* ucp_am_recv_attr_t */
    ucp_ep_h reply_ep;  /* leads back to the sender */
};

/* UCP_AM_RECV_ATTR_FLAG_DATA as a ucp_am_callback_t sees it. */
enum ucp_cb_param_flags { UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0) };

enum ucp_send_am_flags {
    UCP_AM_SEND_FLAG_REPLY       = UCS_BIT(0), /* give the handler a reply_ep */
    UCP_AM_SEND_FLAG_EAGER       = UCS_BIT(1), /* send the data with the header */
    UCP_AM_SEND_FLAG_RNDV        = UCS_BIT(2), /* let the receiver fetch the data */
    UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /* the header may be reused on return */
    UCP_AM_SEND_REPLY            = UCP_AM_SEND_FLAG_REPLY
};

/* Has the peer's handler for id called. The header is at most max_am_header bytes. If the data is
 * left for the receiver to fetch, the send ends with any error that the handler returns, or with
 * UCS_ERR_INVALID_PARAM if there is no handler. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count,
                                 const ucp_request_param_t *param);

/* Moves a message's data into buffer, and consumes data_desc, the handler's data argument, which
 * must have come with UCP_AM_RECV_ATTR_FLAG_DATA or _RNDV. With the latter, the result is never
 * NULL. */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param);

/* Gives back data that a handler kept, or drops a message that was not fetched. */
void ucp_am_data_release(ucp_worker_h worker, void *data);

/* ---- Streams (UCP_FEATURE_STREAM) ------------------------------------------------------------ */

/* Appends to the endpoint's ordered stream of bytes, which keeps no message boundaries. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param);

typedef enum {
    UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /* complete only with a full buffer */
} ucp_stream_recv_flags_t;

/* Receives between one and count whole elements. *length is set, in bytes, if the result is NULL.
 * Once the peer has closed and its data has been read, it fails with UCS_ERR_CONNECTION_RESET. */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param);

/* As ucp_request_check_status(), and sets *length_p once the receive has ended. */
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p);

/* Lends the next received bytes without a copy, until they are released. The result is the data, an
 * error, or NULL if there is none. */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length);
void             ucp_stream_data_release(ucp_ep_h ep, void *data);

typedef struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void    *user_data; /* ucp_ep_params_t's, or else its handler's argument */
    unsigned flags;     /* reserved */
    uint8_t  reserved[16];
} ucp_stream_poll_ep_t;

/* Lists endpoints that have data to receive, and returns how many. Each is listed again only after
 * more data has come, or a receive has left some. */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags);

/* ---- Memory ---------------------------------------------------------------------------------- */

enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS              = UCS_BIT(0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH               = UCS_BIT(1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS                = UCS_BIT(2),
    UCP_MEM_MAP_PARAM_FIELD_PROT                 = UCS_BIT(3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE          = UCS_BIT(4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

enum {
    UCP_MEM_MAP_NONBLOCK       = UCS_BIT(0), /* pages are always populated on first use */
    UCP_MEM_MAP_ALLOCATE       = UCS_BIT(1), /* allocate memory, which local peers can map */
    UCP_MEM_MAP_FIXED          = UCS_BIT(2), /* with ALLOCATE: exactly at address */
    UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3), /* has no effect */
    UCP_MEM_MAP_LOCK           = UCS_BIT(4)  /* has no effect */
};

enum {
    UCP_MEM_MAP_PROT_LOCAL_READ   = UCS_BIT(0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE  = UCS_BIT(1),
    UCP_MEM_MAP_PROT_REMOTE_READ  = UCS_BIT(8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9)
};

typedef struct ucp_mem_map_params {
    uint64_t          field_mask;
    void             *address;
    size_t            length; /* required */
    unsigned          flags;  /* UCP_MEM_MAP_ flags */
    unsigned          prot;   /* UCP_MEM_MAP_PROT_ bits; all by default */
    ucs_memory_type_t memory_type;
    const void       *exported_memh_buffer; /* not supported */
} ucp_mem_map_params_t;

/* Opens memory to remote access, until it is unmapped. Unmapping frees what mapping allocated. */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p);
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

ucs_status_t ucp_mem_query(const ucp_mem_h memh, ucp_mem_attr_t *attr);

/* Describes how an allocation would be made. mem_spec is "size" or "size,memory type". */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream);

typedef enum ucp_mem_advice {
    UCP_MADV_NORMAL = 0,
    UCP_MADV_WILLNEED /* the range is about to be used */
} ucp_mem_advice_t;

enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH  = UCS_BIT(1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE  = UCS_BIT(2)
};

typedef struct ucp_mem_advise_params {
    uint64_t         field_mask;
    void            *address;
    size_t           length;
    ucp_mem_advice_t advice;
} ucp_mem_advise_params_t;

ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params);

enum ucp_memh_pack_params_field { UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0) };

enum ucp_memh_pack_flags {
    UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0) /* not supported */
};

typedef struct ucp_memh_pack_params {
    uint64_t field_mask;
    uint64_t flags;
} ucp_memh_pack_params_t;

/* Makes a remote key: bytes that give a peer access to the mapping. A program that may also run
 * on UCX should call ucp_rkey_pack(), since UCX 1.22 aborts here without the export flag. */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p);

typedef struct ucp_memh_buffer_release_params {
    uint64_t field_mask;
} ucp_memh_buffer_release_params_t;

void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);

/* Makes a peer's key usable on an endpoint. Destroy it after the operations that use it have ended.
 * A key that is cut, damaged or another process's gives UCS_ERR_INVALID_PARAM. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p);
void         ucp_rkey_destroy(ucp_rkey_h rkey);

/* A local pointer to the peer's address raddr, or UCS_ERR_UNREACHABLE if the memory is not shared
 * with this process. */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p);

typedef struct ucp_rkey_compare_params {
    uint64_t field_mask;
} ucp_rkey_compare_params_t;

/* Orders two keys as strcmp() does. Keys that compare equal can stand in for each other. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result);

/* ---- Remote memory access (UCP_FEATURE_RMA, _AMO32, _AMO64) ---------------------------------- */

/* An access fails with UCS_ERR_OUT_OF_RANGE outside its key's region, with UCS_ERR_REJECTED without
 * the right, and, if the peer serves it, with UCS_ERR_INVALID_ADDR once the region is unmapped. A
 * put, or an atomic with no result, that the peer refuses fails the next flush instead. */

/* Writes to a peer's memory. Completion frees the buffer; only a flush shows that the data has
 * arrived. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

/* Reads a peer's memory. On completion the data is in the buffer. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

typedef enum {
    UCP_ATOMIC_OP_ADD,
    UCP_ATOMIC_OP_SWAP,
    UCP_ATOMIC_OP_CSWAP, /* if the target equals buffer, store what reply_buffer held */
    UCP_ATOMIC_OP_AND,
    UCP_ATOMIC_OP_OR,
    UCP_ATOMIC_OP_XOR,
    UCP_ATOMIC_OP_LAST
} ucp_atomic_op_t;

/* Updates one aligned integer, with the operand in buffer. count is 1, and the datatype is
 * contiguous, of 4 or 8 bytes. The old value goes to reply_buffer, which CSWAP requires. Without
 * one there is no request, unless UCP_OP_ATTR_FLAG_NO_IMM_CMPL asks for it. */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param);

/* Makes the worker's later remote accesses to a peer take effect after its earlier ones. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/* Complete once the earlier remote accesses of the endpoint, or of the whole worker, have taken
 * effect at both ends. */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param);
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param);

END_C_DECLS

#endif
