/* The handles, callbacks and small types that the UCP headers share. Programs include ucp.h, which
 * explains the conventions. */

#ifndef UCP_API_UCP_DEF_H
#define UCP_API_UCP_DEF_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

/* ---- Handles --------------------------------------------------------------------------------- */

typedef struct ucp_config        ucp_config_t;       /* settings for a new context */
typedef struct ucp_context      *ucp_context_h;      /* devices and mapped memory */
typedef struct ucp_worker       *ucp_worker_h;       /* a unit of progress */
typedef struct ucp_address       ucp_address_t;      /* bytes that locate a worker */
typedef struct ucp_ep           *ucp_ep_h;           /* a worker's way to one peer */
typedef struct ucp_listener     *ucp_listener_h;     /* accepts clients on a socket address */
typedef struct ucp_conn_request *ucp_conn_request_h; /* a client awaiting an answer */
typedef struct ucp_mem          *ucp_mem_h;          /* local memory open to peers */
typedef struct ucp_rkey         *ucp_rkey_h;         /* access to a peer's memory */
typedef struct ucp_recv_desc    *ucp_tag_message_h;  /* a message found by a probe */

/* See device/ucp_host.h. */
typedef struct ucp_device_local_mem_list  *ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list *ucp_device_remote_mem_list_h;

typedef struct ucp_tag_recv_info ucp_tag_recv_info_t;
typedef struct ucp_am_recv_param ucp_am_recv_param_t;

typedef uint64_t ucp_tag_t;

/* How a buffer is laid out: from a ucp_dt_make_ macro or ucp_dt_create_generic(). */
typedef uint64_t ucp_datatype_t;

#define UCP_ENTITY_NAME_MAX     32 /* size of a name, with its terminator */
#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID        NULL

/* ---- Callbacks ------------------------------------------------------------------------------- */

/* Set up and tear down the program's part of a request. Requests are pooled, so these run once for
 * each object, not for each operation. */
typedef void (*ucp_request_init_callback_t)(void *request);
typedef void (*ucp_request_cleanup_callback_t)(void *request);

/* An operation other than a receive has ended, and its buffer is the program's again. */
typedef void (*ucp_send_nbx_callback_t)(void *request, ucs_status_t status, void *user_data);

/* A receive has ended. Lengths are in bytes. */
typedef void (*ucp_tag_recv_nbx_callback_t)(void *request, ucs_status_t status,
                                            const ucp_tag_recv_info_t *tag_info, void *user_data);
typedef void (*ucp_stream_recv_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                               void *user_data);
typedef void (*ucp_am_recv_data_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                                void *user_data);

/* An active message has arrived. The header is valid only during the call; param says what data is.
 * Return UCS_OK when done with it, or UCS_INPROGRESS to keep it, if param allows. An error refuses
 * data that is still with the sender. */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void *arg, const void *header, size_t header_length,
                                               void *data, size_t length,
                                               const ucp_am_recv_param_t *param);

/* The endpoint has failed. The program must still close it. */
typedef void (*ucp_err_handler_cb_t)(void *arg, ucp_ep_h ep, ucs_status_t status);

/* A client is asking to connect. Answer, now or later, with ucp_ep_create() or
 * ucp_listener_reject(). */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void *arg);

/* The forms that the calls of ucp_compat.h take. */
typedef void (*ucp_send_callback_t)(void *request, ucs_status_t status);
typedef void (*ucp_tag_recv_callback_t)(void *request, ucs_status_t status,
                                        ucp_tag_recv_info_t *info);
typedef void (*ucp_stream_recv_callback_t)(void *request, ucs_status_t status, size_t length);
typedef ucs_status_t (*ucp_am_callback_t)(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                          unsigned flags);
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void *arg);

typedef struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void                *arg;
} ucp_err_handler_t;

typedef struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void                        *arg;
} ucp_listener_conn_handler_t;

/* ---- Parameters and attributes --------------------------------------------------------------- */

/* What a program wants when a peer fails. */
typedef enum {
    UCP_ERR_HANDLING_MODE_NONE,    /* a transfer that fails ends the process */
    UCP_ERR_HANDLING_MODE_PEER,    /* operations end with an error, and the handler is called */
    UCP_ERR_HANDLING_MODE_FAILOVER /* the same as PEER: every endpoint fails over */
} ucp_err_handling_mode_t;

/* Exactly one of address, sockaddr and conn_request names the peer. */
typedef struct ucp_ep_params {
    uint64_t                field_mask; /* enum ucp_ep_params_field */
    const ucp_address_t    *address;    /* a worker's; may be freed after the call */
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t       err_handler;
    void                   *user_data;      /* for queries and polls; replaces err_handler.arg */
    unsigned                flags;          /* enum ucp_ep_params_flags_field */
    ucs_sock_addr_t         sockaddr;       /* a listener's */
    ucp_conn_request_h      conn_request;   /* a client to accept */
    const char             *name;           /* for diagnostics */
    ucs_sock_addr_t         local_sockaddr; /* to connect from */
} ucp_ep_params_t;

/* A transport and device that an endpoint uses. The library owns the strings. */
typedef struct {
    const char *transport_name;
    const char *device_name;
} ucp_transport_entry_t;

typedef struct {
    ucp_transport_entry_t *entries;     /* the caller's array */
    unsigned               num_entries; /* in: its capacity; out: how many were filled */
    size_t                 entry_size;  /* sizeof(ucp_transport_entry_t) */
} ucp_transports_t;

enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS  = UCS_BIT(0),
    UCP_MEM_ATTR_FIELD_LENGTH   = UCS_BIT(1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

typedef struct ucp_mem_attr {
    uint64_t          field_mask;
    void             *address;
    size_t            length;
    ucs_memory_type_t mem_type;
} ucp_mem_attr_t;

/* What should wake a sleeping worker. */
typedef enum ucp_wakeup_event_types {
    UCP_WAKEUP_RMA      = UCS_BIT(0),
    UCP_WAKEUP_AMO      = UCS_BIT(1),
    UCP_WAKEUP_TAG_SEND = UCS_BIT(2),
    UCP_WAKEUP_TAG_RECV = UCS_BIT(3),
    UCP_WAKEUP_TX       = UCS_BIT(10), /* any outgoing operation can advance */
    UCP_WAKEUP_RX       = UCS_BIT(11), /* anything has arrived */
    UCP_WAKEUP_EDGE     = UCS_BIT(16)  /* only new events, not those still unhandled */
} ucp_wakeup_event_t;

#endif
