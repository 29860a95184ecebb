/* Lives of the libfabric provider. It is linked in and entered directly, so that its calls are the
 * ones that fail, and libfabric looks for no other provider. */
#include "sweep.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { SWEEP_MAX_OBJECTS = 24, SWEEP_LONG = 300000, SWEEP_KEY = 7 };

#define SWEEP_API FI_VERSION(1, 17)

typedef struct {
    struct fid_ep *ep;
    fi_addr_t      address;
} sweep_side_t;

static struct {
    struct fi_info    *info, *request;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av     *av;
    struct fid_cq     *cq;
    struct fid_eq     *eq;
    sweep_side_t       a, b; /* the first sends */
    struct fid        *objects[SWEEP_MAX_OBJECTS];
    unsigned           num_objects;
    uint8_t           *source, *target, *memory;
    int                has_failed;
} life;

struct fi_provider *fi_prov_ini(void);

static int sweep_ok(ssize_t result)
{
    life.has_failed |= (result < 0);
    return !life.has_failed;
}

/* Every object starts with its fid. */
static int sweep_keep(int result, void *object_p)
{
    if (result == 0) {
        SWEEP_CHECK(life.num_objects < SWEEP_MAX_OBJECTS);
        memcpy(&life.objects[life.num_objects++], object_p, sizeof(void *));
    }
    return sweep_ok(result);
}

static int sweep_finish(unsigned count)
{
    struct fi_cq_tagged_entry entry;
    struct fi_eq_cm_entry     event;
    uint32_t                  type;

    while (!life.has_failed && (count > 0)) {
        ssize_t result = fi_cq_read(life.cq, &entry, 1);

        if (result != -FI_EAGAIN) {
            count -= sweep_ok(result);
        } else if (life.eq != NULL) {
            life.has_failed = (fi_eq_read(life.eq, &type, &event, sizeof(event), 0) != -FI_EAGAIN);
        }
        sched_yield();
    }
    return !life.has_failed;
}

static int sweep_has_arrived(unsigned count, size_t length)
{
    if (!sweep_finish(count)) {
        return 0;
    }

    SWEEP_CHECK(memcmp(life.source, life.target, length) == 0);
    memset(life.target, 0, length);
    return 1;
}

/* Opening. */

static int sweep_open_domain(enum fi_ep_type type)
{
    struct fi_provider *provider = fi_prov_ini();
    struct fi_info     *hints    = fi_allocinfo();
    struct fi_cq_attr   cq       = {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};

    hints->ep_attr->type = type;
    hints->caps          = FI_TAGGED | FI_RMA | FI_ATOMIC;
    hints->addr_format   = (type == FI_EP_RDM) ? FI_FORMAT_UNSPEC : FI_SOCKADDR_IN;
    sweep_ok(provider->getinfo(SWEEP_API, (type == FI_EP_RDM) ? NULL : "127.0.0.1", NULL,
                               (type == FI_EP_RDM) ? 0 : FI_SOURCE, hints, &life.info));
    fi_freeinfo(hints);
    if (life.has_failed) {
        return 0;
    }

    /* libfabric would fill these in. */
    life.info->fabric_attr->api_version = SWEEP_API;
    if (sweep_keep(provider->fabric(life.info->fabric_attr, &life.fabric, NULL), &life.fabric)) {
        life.fabric->api_version = SWEEP_API;
    }
    return !life.has_failed &&
           sweep_keep(fi_domain(life.fabric, life.info, &life.domain, NULL), &life.domain) &&
           sweep_keep(fi_cq_open(life.domain, &cq, &life.cq, NULL), &life.cq);
}

static int sweep_open_ep(sweep_side_t *side, struct fi_info *info, struct fid *table)
{
    return sweep_keep(fi_endpoint(life.domain, info, &side->ep, NULL), &side->ep) &&
           sweep_ok(fi_ep_bind(side->ep, &life.cq->fid, FI_TRANSMIT | FI_RECV)) &&
           sweep_ok(fi_ep_bind(side->ep, table, 0)) && sweep_ok(fi_enable(side->ep));
}

static int sweep_open_listed(sweep_side_t *side)
{
    char   name[FI_NAME_MAX];
    size_t length = sizeof(name);

    return sweep_open_ep(side, life.info, &life.av->fid) &&
           sweep_ok(fi_getname(&side->ep->fid, name, &length)) &&
           sweep_ok(fi_av_insert(life.av, name, 1, &side->address, 0, NULL) - 1);
}

static int sweep_open_av(void)
{
    struct fi_av_attr attr = {.type = FI_AV_TABLE};

    return sweep_keep(fi_av_open(life.domain, &attr, &life.av, NULL), &life.av);
}

static int sweep_await_event(uint32_t expected)
{
    struct fi_eq_cm_entry event;
    uint32_t              type;
    ssize_t               result;

    while ((result = fi_eq_read(life.eq, &type, &event, sizeof(event), 0)) == -FI_EAGAIN) {
        sched_yield();
    }
    if (sweep_ok(result) && (type == FI_CONNREQ)) {
        fi_freeinfo(life.request);
        life.request = event.info;
    }
    return !life.has_failed && sweep_ok((type == expected) ? 0 : -FI_ECONNRESET);
}

static int sweep_connect(void)
{
    struct fi_eq_attr attr = {.wait_obj = FI_WAIT_FD};
    struct fid_pep   *listener;
    char              name[FI_NAME_MAX];
    size_t            length = sizeof(name);

    return sweep_keep(fi_eq_open(life.fabric, &attr, &life.eq, NULL), &life.eq) &&
           sweep_keep(fi_passive_ep(life.fabric, life.info, &listener, NULL), &listener) &&
           sweep_ok(fi_pep_bind(listener, &life.eq->fid, 0)) && sweep_ok(fi_listen(listener)) &&
           sweep_ok(fi_getname(&listener->fid, name, &length)) &&
           sweep_open_ep(&life.a, life.info, &life.eq->fid) &&
           sweep_ok(fi_connect(life.a.ep, name, "hello", 5)) && sweep_await_event(FI_CONNREQ) &&
           sweep_open_ep(&life.b, life.request, &life.eq->fid) &&
           sweep_ok(fi_accept(life.b.ep, NULL, 0)) && sweep_await_event(FI_CONNECTED) &&
           sweep_await_event(FI_CONNECTED);
}

/* Transfers. A send waits for its delivery: a receive that names no sender cannot know of a loss.
 */

static int sweep_send(size_t length, uint64_t tag, uint64_t level)
{
    struct iovec         iov     = {life.source, length};
    struct fi_msg_tagged message = {
        .msg_iov = &iov, .iov_count = 1, .addr = life.b.address, .tag = tag};

    return sweep_ok(fi_tsendmsg(life.a.ep, &message, FI_COMPLETION | level));
}

static int sweep_receive(size_t length, uint64_t tag)
{
    return sweep_ok(fi_trecv(life.b.ep, life.target, length, NULL, FI_ADDR_UNSPEC, tag, 0, NULL));
}

static int sweep_tags(size_t length)
{
    return sweep_send(length, 1, FI_DELIVERY_COMPLETE) && sweep_receive(8, 2) &&
           sweep_send(8, 2, FI_DELIVERY_COMPLETE) && sweep_finish(1) && sweep_receive(length, 1) &&
           sweep_has_arrived(3, length);
}

static int sweep_remote_memory(void)
{
    struct fid_ep *ep = life.a.ep;
    fi_addr_t      to = life.b.address;
    struct fid_mr *region;

    return sweep_keep(fi_mr_reg(life.domain, life.memory, SWEEP_LONG,
                                FI_REMOTE_READ | FI_REMOTE_WRITE, 0, SWEEP_KEY, 0, &region, NULL),
                      &region) &&
           sweep_ok(fi_write(ep, life.source, SWEEP_LONG, NULL, to, 0, SWEEP_KEY, NULL)) &&
           sweep_finish(1) &&
           sweep_ok(fi_read(ep, life.target, SWEEP_LONG, NULL, to, 0, SWEEP_KEY, NULL)) &&
           sweep_has_arrived(1, SWEEP_LONG) &&
           sweep_ok(fi_fetch_atomic(ep, life.source, 4, NULL, life.target, NULL, to, 0, SWEEP_KEY,
                                    FI_UINT64, FI_SUM, NULL)) &&
           sweep_has_arrived(1, 4 * sizeof(uint64_t));
}

/* The lives. */

static void sweep_make_buffers(void)
{
    life.source = sweep_pattern(SWEEP_LONG, 1);
    life.target = sweep_pattern(SWEEP_LONG, 2);
    life.memory = sweep_pattern(SWEEP_LONG, 3);
}

static int sweep_close(void)
{
    int is_whole = !life.has_failed;

    while (life.num_objects > 0) {
        SWEEP_CHECK(fi_close(life.objects[--life.num_objects]) == 0);
    }
    fi_freeinfo(life.request);
    fi_freeinfo(life.info);
    free(life.source);
    free(life.target);
    free(life.memory);
    memset(&life, 0, sizeof(life));
    return is_whole;
}

static int sweep_start_up(void)
{
    sweep_begin();
    if (sweep_open_domain(FI_EP_RDM) && sweep_open_av()) {
        sweep_open_listed(&life.a);
    }
    return sweep_close();
}

static int sweep_connectionless(void)
{
    sweep_make_buffers();
    if (sweep_open_domain(FI_EP_RDM) && sweep_open_av() && sweep_open_listed(&life.a) &&
        sweep_open_listed(&life.b)) {
        sweep_begin();
        (void)(sweep_tags(12000) && sweep_tags(SWEEP_LONG) && sweep_remote_memory());
    }
    return sweep_close();
}

static int sweep_connected(void)
{
    sweep_make_buffers();
    if (sweep_open_domain(FI_EP_MSG)) {
        sweep_begin();
        (void)(sweep_connect() && sweep_tags(12000) && sweep_ok(fi_shutdown(life.a.ep, 0)));
    }
    return sweep_close();
}

const sweep_life_t sweep_fabric_lives[] = {{"fabric-start", "posix,tcp", sweep_start_up},
                                           {"fabric-posix", "posix,tcp", sweep_connectionless},
                                           {"fabric-tcp", "tcp", sweep_connectionless},
                                           {"fabric-msg", "tcp", sweep_connected},
                                           {NULL, NULL, NULL}};
