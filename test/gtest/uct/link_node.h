/* A user of bare links, for the tests that go below UCT's public calls. */
#ifndef TEST_UCT_LINK_NODE_H
#define TEST_UCT_LINK_NODE_H

#include <uct/components.h>
#include <uct/md/config.h>
#include <uct/link/link_iface.h>

#include <gtest/gtest.h>

#include <functional>
#include <poll.h>
#include <unistd.h>

namespace link_test
{

/* A worker that can sleep, with one interface. */
struct node {
    node(const char *transport, const char *device)
    {
        uct_link_iface_args_t  args = {};
        uct_component_h const *component;
        uct_peer_t             self;

        for (component = uct_components(); strcmp((*component)->name, transport) != 0;
             ++component) {
        }

        handlers.frame[0] = [](uct_link_t *link, const uint8_t *, size_t, uint8_t) {
            ++of(link).received;
        };
        handlers.writable = [](uct_link_t *) {};
        handlers.is_taken = [](void *, const uct_link_t *) { return 0; };
        handlers.admit    = [](void *arg, uct_link_t *) { return arg; };
        handlers.opened   = [](uct_link_t *link) { of(link).links.push_back(link); };
        handlers.closed   = [](uct_link_t *link, ucs_status_t status, const char *) {
            of(link).ending = status;
        };

        uct_peer_init(&self);
        EXPECT_EQ(UCS_OK, uct_base_worker_create(nullptr, &worker));
        EXPECT_EQ(UCS_OK, uct_config_read((*component)->iface_config, nullptr, &config));
        args = {*component,          worker,    device, config, &self,
                UCT_IFACE_CAN_SLEEP, &handlers, this,   nullptr};
        EXPECT_EQ(UCS_OK, (*component)->iface_new(&args, &iface));
    }

    ~node()
    {
        iface->ops->destroy(iface);
        uct_config_release(config);
        uct_worker_destroy(&worker->super);
    }

    static node &of(uct_link_t *link)
    {
        return *static_cast<node *>(link->owner);
    }

    bool progress_until(const std::function<bool()> &condition)
    {
        ucs_time_t deadline = ucs_time_now() + ucs_time_from_sec(20);

        while (!condition()) {
            if (ucs_time_now() >= deadline) {
                return false;
            }
            if (uct_worker_poll(worker) == 0) {
                sched_yield();
            }
        }
        return true;
    }

    void start_connect(node &peer)
    {
        uint8_t    address[UCT_IFACE_ADDRESS_MAX];
        uct_path_t paths[UCT_IFACE_PATHS_MAX] = {};
        size_t     length                     = peer.iface->ops->pack_address(peer.iface, address);

        ASSERT_GT(iface->ops->list_paths(iface, &peer.iface->self, address, length, paths), 0u);
        uct_link_connect(paths, &peer.iface->self, nullptr, this);
    }

    bool connect(node &peer)
    {
        size_t ours = links.size(), theirs = peer.links.size();

        start_connect(peer);
        return progress_until([&] { return links.size() > ours; }) &&
               peer.progress_until([&] { return peer.links.size() > theirs; });
    }

    /* On the newest link. */
    void send()
    {
        *uct_link_reserve(links.back(), 1) = 0;
        EXPECT_EQ(UCS_OK, links.back()->ops->commit(links.back(), 0, 1, UCT_SEND_NOW));
    }

    bool arm()
    {
        return progress_until([&] {
            return (uct_worker_arm(worker) == UCS_OK) && (iface->ops->arm(iface) == UCS_OK);
        });
    }

    bool wakes()
    {
        pollfd event = {worker->wakeup.fd, POLLIN, 0};

        return poll(&event, 1, 5000) > 0;
    }

    uct_link_handlers_t       handlers = {};
    uct_base_worker_t        *worker;
    void                     *config;
    uct_link_iface_t         *iface;
    std::vector<uct_link_t *> links;
    unsigned                  received = 0;
    ucs_status_t              ending   = UCS_OK;
};

} // namespace link_test

#endif
