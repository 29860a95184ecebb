/* Plain frames are driven through UCP's calls, and labelled ones as the provider drives them. */
#include "program.h"

#include <ucp/session/recv.h>
#include <ucp/proto/rma.h>
#include <ucp/mem/rkey.h>
#include <ucp/proto/tag.h>
#include <ucs/sys/math.h>

enum { FUZZ_JOBS = 24, FUZZ_EPS = 2, FUZZ_HELD = 4, FUZZ_REGION_SIZE = 20000 };

enum { FUZZ_CONTIGUOUS, FUZZ_SCATTERED, FUZZ_GENERIC };

/* A region's key is its place here. */
enum { FUZZ_PLAIN, FUZZ_PIECES, FUZZ_READ_ONLY, FUZZ_REGIONS };

/* Each has the handler of that id. */
enum { FUZZ_AM_READ, FUZZ_AM_KEEP, FUZZ_AM_ANSWER, FUZZ_AM_UNSET, FUZZ_AM_IDS };

typedef struct {
    int                 is_busy;
    fuzz_blob_t         data;
    ucp_dt_iov_t        iov[3];
    size_t              count;
    void               *buffer; /* as the datatype has it */
    ucp_request_param_t param;
    void               *request;
    ucp_op_t           *op; /* instead, for the engine's own calls */
    ucp_ext_hdr_t       ext;
    uint64_t            operand;
} fuzz_job_t;

typedef struct {
    ucp_region_t *region;
    ucp_dt_iov_t  pieces[2];
    ucp_rkey_t    rkey;
} fuzz_region_t;

static struct {
    ucp_worker_h      worker;
    ucp_ep_h          eps[FUZZ_EPS];
    fuzz_job_t        jobs[FUZZ_JOBS];
    fuzz_region_t     regions[FUZZ_REGIONS];
    void             *kept[FUZZ_HELD]; /* of active messages */
    ucp_tag_message_h claimed;
    size_t            extra;
} program;

/* A generic datatype, whose buffer is a blob. */

static void *fuzz_start_unpack(void *context, void *blob, size_t count)
{
    return blob;
}

static void *fuzz_start_pack(void *context, const void *blob, size_t count)
{
    return ucs_const_cast(void *, blob);
}

static size_t fuzz_packed_size(void *blob)
{
    return ((fuzz_blob_t *)blob)->length;
}

static size_t fuzz_pack(void *blob, size_t offset, void *to, size_t max)
{
    size_t length = ucs_min(max, fuzz_packed_size(blob) - offset);

    memcpy(to, ((fuzz_blob_t *)blob)->bytes + offset, length);
    return length;
}

static ucs_status_t fuzz_unpack(void *blob, size_t offset, const void *from, size_t length)
{
    memcpy(((fuzz_blob_t *)blob)->bytes + offset, from, length);
    return UCS_OK;
}

static void fuzz_finish_state(void *blob)
{
    FUZZ_CHECK(((fuzz_blob_t *)blob)->bytes != NULL);
}

static ucp_datatype_t fuzz_generic_type(void)
{
    static const ucp_generic_dt_ops_t ops = {fuzz_start_pack, fuzz_start_unpack, fuzz_packed_size,
                                             fuzz_pack,       fuzz_unpack,       fuzz_finish_state};
    static ucp_datatype_t             type;

    FUZZ_CHECK((type != 0) || (ucp_dt_create_generic(&ops, NULL, &type) == UCS_OK));
    return type;
}

/* Jobs. */

static void fuzz_job_end(fuzz_job_t *job)
{
    FUZZ_CHECK(job->is_busy);
    free(job->data.bytes);
    free(job->op);
    *job = (fuzz_job_t){0};
}

static void fuzz_on_sent(void *request, ucs_status_t status, void *job)
{
    fuzz_job_end(job);
    ucp_request_free(request);
}

static void fuzz_on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *job)
{
    FUZZ_CHECK((status != UCS_OK) || (info->length <= ((fuzz_job_t *)job)->data.length));
    fuzz_on_sent(request, status, job);
}

static void fuzz_on_data(void *request, ucs_status_t status, size_t length, void *job)
{
    FUZZ_CHECK((status != UCS_OK) || (length <= ((fuzz_job_t *)job)->data.length));
    fuzz_on_sent(request, status, job);
}

static void fuzz_on_op(ucp_op_t *op, ucs_status_t status)
{
    fuzz_job_t *job = program.jobs;

    while (job->op != op) {
        FUZZ_CHECK(++job < program.jobs + FUZZ_JOBS);
    }
    fuzz_job_end(job);
}

static void fuzz_job_begin(fuzz_job_t *job, size_t length, unsigned layout)
{
    fuzz_resize(&job->data, length);
    job->is_busy = 1;
    job->buffer  = job->data.bytes;
    job->count   = length;
    job->param   = (ucp_request_param_t){
          .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                          UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS,
          .cb.send   = fuzz_on_sent,
          .datatype  = ucp_dt_make_contig(1),
          .user_data = job};
    if (layout == FUZZ_GENERIC) {
        job->buffer         = &job->data;
        job->count          = 1;
        job->param.datatype = fuzz_generic_type();
    } else if (layout == FUZZ_SCATTERED) {
        job->iov[0]         = (ucp_dt_iov_t){job->data.bytes + length - length / 3, length / 3};
        job->iov[2]         = (ucp_dt_iov_t){job->data.bytes, length - length / 3};
        job->buffer         = job->iov;
        job->count          = ucs_static_array_size(job->iov);
        job->param.datatype = ucp_dt_make_iov();
    }
}

static void fuzz_job_await(fuzz_job_t *job, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_PTR(result)) {
        FUZZ_CHECK(job->is_busy);
        job->request = result;
    } else {
        fuzz_job_end(job);
    }
}

static void fuzz_job_cancel(fuzz_job_t *job)
{
    if (job->op != NULL) {
        ucp_op_cancel(&program.worker->match_queue, job->op);
    } else if (job->request != NULL) {
        ucp_request_cancel(program.worker, job->request);
    }
}

/* Regions. */

static void fuzz_region_open(unsigned key)
{
    fuzz_region_t *region = &program.regions[key];
    size_t         count  = (key == FUZZ_PIECES) ? 2 : 1;
    ucp_extent_t   extent = {.length = FUZZ_REGION_SIZE + 2 * program.extra,
                             .rights = UCP_REGION_READ};

    for (size_t i = 0; i < count; ++i) {
        size_t length = (count == 1) ? extent.length : (i == 0) ? 100 : (extent.length - 100);

        region->pieces[i] = (ucp_dt_iov_t){calloc(1, length), length};
    }
    extent.address = (key == FUZZ_PIECES) ? 0 : (uintptr_t)region->pieces[0].buffer;
    extent.rights |= (key == FUZZ_READ_ONLY) ? 0 : UCP_REGION_WRITE;
    FUZZ_CHECK(ucp_region_register_as(program.worker->regions, key, &extent, region->pieces,
                                      (key == FUZZ_PIECES) ? count : 0, NULL,
                                      &region->region) == UCS_OK);

    /* A key that claims too much leaves the checks to the target. */
    region->rkey = (ucp_rkey_t){
        .key    = key,
        .extent = {extent.address, 4 * extent.length, UCP_REGION_READ | UCP_REGION_WRITE}};
}

static void fuzz_region_close(unsigned key)
{
    fuzz_region_t *region = &program.regions[key];
    const uint8_t *bytes  = region->pieces[0].buffer;

    if (region->region != NULL) {
        ucp_region_destroy(region->region);
        region->region = NULL;
        FUZZ_CHECK((key != FUZZ_READ_ONLY) ||
                   ((bytes[0] == 0) && (memcmp(bytes, bytes + 1, FUZZ_REGION_SIZE - 1) == 0)));
        free(region->pieces[0].buffer);
        free(region->pieces[1].buffer);
    }
}

static void fuzz_on_access(ucp_session_t *session, const ucp_access_t *access)
{
    FUZZ_CHECK(access->region->elem.key < FUZZ_REGIONS);
}

/* What arrives unasked. */

static ucs_status_t fuzz_on_am(void *id, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    int is_offer = !!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);

    fuzz_touch(header, header_length);
    fuzz_touch(data, is_offer ? 0 : length);

    if (((uintptr_t)id == FUZZ_AM_ANSWER) && (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)) {
        void *request = ucp_am_send_nbx(param->reply_ep, FUZZ_AM_READ, NULL, 0, "answer", 6,
                                        &(ucp_request_param_t){0});

        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }

    for (unsigned i = 0; ((uintptr_t)id == FUZZ_AM_KEEP) && (i < FUZZ_HELD); ++i) {
        if ((program.kept[i] == NULL) &&
            (is_offer || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA))) {
            program.kept[i] = data;
            return UCS_INPROGRESS;
        }
    }
    return UCS_OK;
}

static void fuzz_release_kept(unsigned index)
{
    if (program.kept[index] != NULL) {
        ucp_am_data_release(program.worker, program.kept[index]);
        program.kept[index] = NULL;
    }
}

/* Calls. Each ends its job, or leaves it to a callback. */

static void fuzz_receive(fuzz_input_t *input, fuzz_job_t *job)
{
    unsigned            kind = fuzz_choose(input, 4), tag = fuzz_choose(input, FUZZ_HELD);
    ucp_worker_h        worker = program.worker;
    ucs_status_ptr_t    result = NULL;
    ucp_tag_recv_info_t info;

    job->param.cb.recv = fuzz_on_tag;
    if (kind == 0) {
        result = ucp_tag_recv_nbx(worker, job->buffer, job->count, tag, fuzz_number(input, 1),
                                  &job->param);
    } else if ((kind == 1) && (program.claimed == NULL)) {
        program.claimed = ucp_tag_probe_nb(worker, tag, fuzz_number(input, 1), 1, &info);
    } else if (kind == 1) {
        result =
            ucp_tag_msg_recv_nbx(worker, job->buffer, job->count, program.claimed, &job->param);
        program.claimed = NULL;
    } else if ((kind == 2) && (program.kept[tag] != NULL)) {
        job->param.cb.recv_am = fuzz_on_data;
        result =
            ucp_am_recv_data_nbx(worker, program.kept[tag], job->buffer, job->count, &job->param);
        program.kept[tag] = NULL;
    } else if (kind == 3) {
        result = ucp_worker_flush_nbx(
            worker, &(ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                           UCP_OP_ATTR_FIELD_USER_DATA,
                                           .cb.send   = fuzz_on_sent,
                                           .user_data = job});
    }
    fuzz_job_await(job, result);
}

static ucs_status_ptr_t fuzz_message(fuzz_input_t *input, fuzz_job_t *job, ucp_ep_h ep)
{
    static const uint8_t header[256];
    unsigned             kind = fuzz_choose(input, 6), id = fuzz_choose(input, FUZZ_AM_IDS);
    size_t               length;
    void                *data;

    switch (kind) {
    case 0:
        return ucp_tag_send_nbx(ep, job->buffer, job->count, id, &job->param);
    case 1:
        return ucp_tag_send_sync_nbx(ep, job->buffer, job->count, id, &job->param);
    case 2:
        job->param.flags = fuzz_choose(input, 16);
        return ucp_am_send_nbx(ep, id, header, fuzz_number(input, 1), job->buffer, job->count,
                               &job->param);
    case 3:
        return ucp_stream_send_nbx(ep, job->buffer, job->count, &job->param);
    case 4:
        job->param.flags          = (id == 0) ? UCP_STREAM_RECV_FLAG_WAITALL : 0;
        job->param.cb.recv_stream = fuzz_on_data;
        return ucp_stream_recv_nbx(ep, job->buffer, job->count, &length, &job->param);
    default:
        data = ucp_stream_recv_data_nb(ep, &length);
        if (UCS_PTR_IS_PTR(data)) {
            fuzz_touch(data, length);
            ucp_stream_data_release(ep, data);
        }
        return NULL;
    }
}

static ucs_status_ptr_t fuzz_remote(fuzz_input_t *input, fuzz_job_t *job, ucp_ep_h ep)
{
    ucp_rkey_t *rkey    = &program.regions[fuzz_choose(input, FUZZ_REGIONS)].rkey;
    uint64_t    address = rkey->extent.address + fuzz_length(input);
    unsigned    kind    = fuzz_choose(input, 6);

    switch (kind) {
    case 0:
        return ucp_put_nbx(ep, job->buffer, job->count, address, rkey, &job->param);
    case 1:
        return ucp_get_nbx(ep, job->buffer, job->count, address, rkey, &job->param);
    case 2:
        return ucp_ep_flush_nbx(ep, &job->param);
    case 3:
        return UCS_STATUS_PTR(ucp_worker_fence(program.worker));
    default:
        fuzz_resize(&job->data, 4 << fuzz_choose(input, 2));
        job->operand            = 1;
        job->param.datatype     = ucp_dt_make_contig(job->data.length);
        job->param.reply_buffer = job->data.bytes;
        job->param.op_attr_mask |= (kind == 4) ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0;
        return ucp_atomic_op_nbx(ep, fuzz_choose(input, UCP_ATOMIC_OP_LAST), &job->operand, 1,
                                 address, rkey, &job->param);
    }
}

static void fuzz_vector(fuzz_input_t *input, fuzz_job_t *job, ucp_ep_h ep)
{
    static uint8_t operands[UCP_TYPED_MAX_LENGTH + 1];
    ucp_rma_t     *access = &job->op->rma;

    memset(operands, (int)fuzz_number(input, 1), sizeof(operands));
    access->opcode = fuzz_choose(input, UCP_TYPED_OPS);
    access->type   = fuzz_choose(input, UCP_TYPED_TYPES);
    access->length = ucp_typed_size(access->opcode, access->type);
    access->length *= fuzz_choose(input, 8);
    access->operands = access->comparands = operands;

    fuzz_resize(&job->data, fuzz_choose(input, 2) ? access->length : 0);
    ucp_buffer_init(&job->op->buffer, job->data.bytes, job->data.length);
    ucp_rma_atomic(ep, job->op, &job->ext);
}

static void fuzz_labelled(fuzz_input_t *input, fuzz_job_t *job, ucp_ep_h ep)
{
    unsigned  kind = fuzz_choose(input, 4), key = fuzz_choose(input, FUZZ_REGIONS);
    ucp_op_t *op = job->op = calloc(1, sizeof(*op));

    job->ext.flags = fuzz_choose(input, 16) & ~((kind == 0) ? UCP_EXT_DURABLE : 0);
    op->hook       = fuzz_on_op;
    ucp_buffer_init(&op->buffer, job->data.bytes, job->data.length);
    if (kind == 0) {
        op->tag = (ucp_tag_send_t){.tag = key, .is_sync = (int)fuzz_choose(input, 2)};
        ucp_tag_send(ep, op, &job->ext);
        return;
    }

    op->rma.key     = key;
    op->rma.address = program.regions[key].rkey.extent.address + fuzz_length(input);
    if (kind == 1) {
        ucp_rma_put(ep, op, &job->ext);
    } else if (kind == 2) {
        ucp_rma_get(ep, op, &job->ext);
    } else {
        fuzz_vector(input, job, ep);
    }
}

static void fuzz_close(fuzz_job_t *job, ucp_ep_h *ep_p, int by_force)
{
    ucp_ep_h ep = *ep_p;

    *ep_p            = NULL;
    job->param.flags = by_force ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    fuzz_job_await(job, ucp_ep_close_nbx(ep, &job->param));
}

static void fuzz_call(fuzz_input_t *input, fuzz_job_t *job, unsigned kind)
{
    unsigned  choice = fuzz_number(input, 1);
    ucp_ep_h *ep_p   = &program.eps[choice % FUZZ_EPS];

    fuzz_job_begin(job, fuzz_length(input) + ((choice & 16) ? program.extra : 0),
                   !(choice & 2)  ? FUZZ_CONTIGUOUS
                   : (choice & 8) ? FUZZ_GENERIC
                                  : FUZZ_SCATTERED);
    if ((kind < 2) || (*ep_p == NULL)) {
        fuzz_receive(input, job);
    } else if (kind < 5) {
        fuzz_job_await(job, fuzz_message(input, job, *ep_p));
    } else if (kind < 7) {
        fuzz_job_await(job, fuzz_remote(input, job, *ep_p));
    } else if (kind < 9) {
        fuzz_labelled(input, job, *ep_p);
    } else {
        fuzz_close(job, ep_p, choice & 4);
    }
}

void fuzz_program_step(fuzz_input_t *input)
{
    unsigned    kind = fuzz_choose(input, 14);
    fuzz_job_t *job  = program.jobs;

    if (kind < 10) {
        while ((job < program.jobs + FUZZ_JOBS) && job->is_busy) {
            ++job;
        }
        if (job < program.jobs + FUZZ_JOBS) {
            fuzz_call(input, job, kind);
        }
    } else if (kind == 10) {
        fuzz_job_cancel(&job[fuzz_choose(input, 4)]);
    } else if (kind == 11) {
        fuzz_release_kept(fuzz_choose(input, FUZZ_HELD));
    } else if (kind == 12) {
        fuzz_region_close(fuzz_choose(input, FUZZ_REGIONS));
    } else {
        ucp_stream_poll_ep_t ready;

        ucp_stream_worker_poll(program.worker, &ready, 1, 0);
    }
}

void fuzz_program_start(ucp_session_t *session, size_t extra)
{
    memset(&program, 0, sizeof(program));
    program.extra                      = extra;
    program.worker                     = session->worker;
    program.worker->mailbox->on_access = fuzz_on_access;

    for (unsigned i = 0; i < FUZZ_EPS; ++i) {
        program.eps[i] = ucp_ep_open(session, 0);
    }
    for (unsigned key = 0; key < FUZZ_REGIONS; ++key) {
        fuzz_region_open(key);
    }
    for (uintptr_t id = 0; id < FUZZ_AM_UNSET; ++id) {
        const ucp_am_handler_param_t param = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
            .id    = id,
            .flags = (id == FUZZ_AM_KEEP) ? UCP_AM_FLAG_PERSISTENT_DATA : 0,
            .cb    = fuzz_on_am,
            .arg   = (void *)id};

        FUZZ_CHECK(ucp_worker_set_am_recv_handler(program.worker, &param) == UCS_OK);
    }
}

void fuzz_program_finish(void)
{
    for (unsigned i = 0; i < FUZZ_EPS; ++i) {
        void *request = (program.eps[i] == NULL)
                            ? NULL
                            : ucp_ep_close_nbx(program.eps[i], &(ucp_request_param_t){0});

        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }

    /* Only a posted receive outlasts its session. */
    fuzz_settle(program.worker);
    for (fuzz_job_t *job = program.jobs; job < program.jobs + FUZZ_JOBS; ++job) {
        if (job->is_busy && (job->param.cb.recv == fuzz_on_tag)) {
            fuzz_job_cancel(job);
            fuzz_settle(program.worker);
        }
        FUZZ_CHECK(!job->is_busy);
    }
    for (unsigned key = 0; key < FUZZ_REGIONS; ++key) {
        fuzz_region_close(key);
    }
}
