/* One process offers a counter in its memory, and the other draws numbers from it. */
#include "common.h"

#include <inttypes.h>

enum { DRAWS = 3 };

static void offer(ucp_context_h context, ucp_worker_h worker, int fd)
{
    /* Memory that UCP allocates is mapped by peers on this host, who then need no help. */
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .length = sizeof(uint64_t),
                                         .flags  = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t             memory = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_ep_h                   ep     = connect_to_peer(worker, fd);
    ucp_mem_h                  region;
    void                      *key;
    size_t                     key_length;
    char                       done;

    check(ucp_mem_map(context, &params, &region), "allocate the counter");
    check(ucp_mem_query(region, &memory), "find the counter");
    check(ucp_rkey_pack(context, region, &key, &key_length), "pack its key");
    *(uint64_t *)memory.address = 100;
    tell(fd, &memory.address, sizeof(memory.address));
    tell(fd, key, key_length);
    ucp_rkey_buffer_release(key);

    /* Peers elsewhere are served by progress. */
    while (recv(fd, &done, 1, MSG_DONTWAIT) < 0) {
        ucp_worker_progress(worker);
    }
    printf("the counter stands at %" PRIu64 "\n", *(uint64_t *)memory.address);

    wait_for(worker, ucp_ep_close_nbx(ep, &(ucp_request_param_t){0}), "close the endpoint");
    check(ucp_mem_unmap(context, region), "free the counter");
}

static void draw(ucp_context_h context, ucp_worker_h worker, int fd)
{
    const uint64_t            one   = 1;
    uint64_t                  drawn = 0;
    const ucp_request_param_t fetch = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                       UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                       .datatype     = ucp_dt_make_contig(sizeof(one)),
                                       .reply_buffer = &drawn};
    ucp_ep_h                  ep    = connect_to_peer(worker, fd);
    void                     *address;
    char                      packed[1024];
    ucp_rkey_h                key;

    (void)context;
    hear(fd, &address, sizeof(address));
    hear(fd, packed, sizeof(packed));
    check(ucp_ep_rkey_unpack(ep, packed, &key), "unpack the key");

    for (int i = 0; i < DRAWS; ++i) {
        wait_for(worker,
                 ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1, (uintptr_t)address, key, &fetch),
                 "draw");
        printf("drew %" PRIu64 "\n", drawn);
    }

    ucp_rkey_destroy(key);
    wait_for(worker, ucp_ep_close_nbx(ep, &(ucp_request_param_t){0}), "close the endpoint");
    tell(fd, "", 1);
}

int main(void)
{
    return run_pair(UCP_FEATURE_AMO64, offer, draw);
}
