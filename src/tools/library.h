/* Loads one libucp into this process and calls it through a table.
 *
 * The command is not linked with Weft. It reaches Weft and any UCX by this same route, so a
 * comparison favours neither, and uses only the public API. A process loads one library at most. */

#ifndef TOOLS_LIBRARY_H
#define TOOLS_LIBRARY_H

#include "prefix.h"

#include <ucp/api/ucp.h>

/* clang-format off */
#define TOOL_UCP_CALLS(_call) \
    _call(get_version_string) _call(config_read) _call(config_release) \
    _call(init_version) _call(cleanup) \
    _call(worker_create) _call(worker_destroy) _call(worker_progress) \
    _call(worker_get_address) _call(worker_release_address) _call(worker_set_am_recv_handler) \
    _call(ep_create) _call(ep_flush_nbx) _call(ep_close_nbx) _call(request_free) \
    _call(mem_map) _call(mem_query) _call(mem_unmap) \
    _call(rkey_pack) _call(rkey_buffer_release) _call(ep_rkey_unpack) _call(rkey_destroy) \
    _call(tag_send_nbx) _call(tag_send_sync_nbx) _call(tag_recv_nbx) \
    _call(am_send_nbx) _call(am_recv_data_nbx) _call(stream_send_nbx) _call(stream_recv_nbx) \
    _call(put_nbx) _call(get_nbx) _call(atomic_op_nbx)
/* clang-format on */

#define TOOL_UCP_FIELD(_name) ucs_typeof(ucp_##_name) * _name;

typedef struct {
    TOOL_UCP_CALLS(TOOL_UCP_FIELD)
} tool_ucp_t;

/* What the loader really provided, as opposed to what was asked for. */
typedef struct {
    char        name[64]; /* "Weft", or "UCX" and its version */
    tool_path_t file;
} tool_library_t;

extern tool_ucp_t tool_ucp;

/* Fills tool_ucp. Fails if any part of the library comes from outside the folder. */
tool_library_t tool_library_load(const char *libdir);

/* Fails unless the status is UCS_OK. */
void tool_library_check(ucs_status_t status, const char *action);

/* A context with the given UCP_FEATURE_* bits and the user's settings. */
ucp_context_h tool_library_open_context(uint64_t features);

#endif
