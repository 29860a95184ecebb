/* What RDMA reads with no need of an adapter: the port in a greeting, and rdmacm's private data. */
#include "transports.h"

#include <uct/rdmacm/rdmacm.h>
#include <uct/verbs/rc.h>

static void fuzz_greeting(fuzz_input_t *input)
{
    static const uct_verbs_port_t port;
    unsigned                      choice     = fuzz_number(input, 1);
    uct_verbs_end_t               local      = {.kinds = choice % UCS_BIT(UCT_VERBS_GID_KINDS)};
    fuzz_blob_t                   hello_data = fuzz_take(input, UCT_HELLO_DATA_SIZE);
    uct_verbs_end_t               remote;
    struct ibv_ah_attr            route;

    fuzz_resize(&hello_data, UCT_HELLO_DATA_SIZE);
    uct_rc_unpack_end(&remote, hello_data.bytes);
    if (uct_verbs_port_route(&port, &local, &remote, (choice & 128) ? AF_INET6 : AF_INET, &route)) {
        FUZZ_CHECK((local.kinds & remote.kinds) && (route.dlid == remote.lid));
    }
    free(hello_data.bytes);
}

static void fuzz_private_data(fuzz_input_t *input)
{
    const uint8_t      header[] = {'W', 'f', UCT_WIRE_VERSION, fuzz_number(input, 1)};
    fuzz_blob_t        data     = fuzz_copy(header, sizeof(header));
    uct_rdmacm_event_t event    = {.length = fuzz_number(input, 1)};
    uct_cm_msg_t       msg      = {.type = UCT_CM_MSG_REQUEST};

    fuzz_damage(input, &data);
    fuzz_resize(&data, event.length);
    memcpy(event.data, data.bytes, data.length);
    if (uct_rdmacm_unpack(&event, &msg)) {
        FUZZ_CHECK((const uint8_t *)msg.data + msg.length <= event.data + event.length);
    }
    free(data.bytes);
}

void fuzz_rdma(fuzz_input_t *input)
{
    (fuzz_choose(input, 2) == 0) ? fuzz_greeting(input) : fuzz_private_data(input);
}
