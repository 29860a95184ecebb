/* The service thread: when callbacks run, when they never do, and what a fork leaves. */
#include "ucs/services.h"

#include <ucs/async/async.h>
#include <ucs/sys/fd.h>

#include <fcntl.h>
#include <sys/eventfd.h>

#include <atomic>
#include <fstream>
#include <functional>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace
{

/* A watch on an eventfd and a timer, which count their calls and then run an action. */
struct probe {
    explicit probe(ucs_async_context_t *async) : hooks{{}, {}, this}
    {
        ucs_async_watch_init(watch, async, [](ucs_async_watch_t *fired, uint32_t) {
            ucs_container_of(fired, embedded, watch)->self->fire();
        });
        ucs_async_timer_init(timer, async, [](ucs_async_timer_t *fired) {
            ucs_container_of(fired, embedded, timer)->self->fire();
        });
    }

    ~probe()
    {
        stop();
        ucs_fd_close(&fd);
    }

    /* The eventfd is never read, so it is always ready. */
    ucs_status_t start_watch(uint32_t events)
    {
        if (fd < 0) {
            fd = ucs_fd_own(eventfd(1, 0));
        }
        return ucs_async_watch_start(watch, fd, events);
    }

    void stop()
    {
        ucs_async_watch_stop(watch);
        ucs_async_timer_stop(timer);
    }

    void fire()
    {
        std::function<void()> copy = action; /* which may delete this */

        ++calls;
        copy();
    }

    struct embedded {
        ucs_async_watch_t watch;
        ucs_async_timer_t timer;
        probe            *self;
    } hooks;

    ucs_async_watch_t    *watch = &hooks.watch;
    ucs_async_timer_t    *timer = &hooks.timer;
    int                   fd    = -1;
    std::atomic<int>      calls{0};
    std::function<void()> action = [] {};
};

ucs_async_context_t *new_context()
{
    ucs_async_context_t *context = nullptr;

    EXPECT_EQ(UCS_OK, ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &context));
    return context;
}

void run_on_service_thread(ucs_async_context_t *context, std::function<void()> action)
{
    probe runner(context);

    runner.action = action;
    ucs_async_timer_start(runner.timer, 0);
    EXPECT_TRUE(comes_true([&] { return runner.calls == 1; }));
}

/* A field of a thread's status in /proc; empty once the thread is gone. */
std::string thread_status(pid_t tid, const std::string &field)
{
    std::ifstream file("/proc/self/task/" + std::to_string(tid) + "/status");

    for (std::string line; std::getline(file, line);) {
        if (line.rfind(field + ":\t", 0) == 0) {
            return line.substr(field.size() + 2);
        }
    }
    return "";
}

class async : public testing::Test
{
  protected:
    void TearDown() override
    {
        if (context != nullptr) {
            ucs_async_context_destroy(context);
        }
    }

    /* Returns when the service thread has had the chance to run all that is ready. */
    void settle()
    {
        run_on_service_thread(context, [] {});
        run_on_service_thread(context, [] {});
    }

    static pid_t service_tid(ucs_async_context_t *of)
    {
        pid_t tid = 0;

        run_on_service_thread(of, [&] { tid = gettid(); });
        return tid;
    }

    ucs_async_context_t *context = new_context();
};

} // namespace

TEST_F(async, one_named_thread_serves_all_contexts_and_ends_with_the_last)
{
    ucs_async_context_t *other = new_context();
    pid_t                tid   = service_tid(context);
    sigset_t             blocked;

    EXPECT_EQ(tid, service_tid(other));
    ucs_async_context_destroy(other);
    EXPECT_EQ("weft-service", thread_status(tid, "Name"));

    run_on_service_thread(context, [&] { pthread_sigmask(SIG_BLOCK, nullptr, &blocked); });
    EXPECT_TRUE(sigismember(&blocked, SIGINT));

    ucs_async_context_destroy(std::exchange(context, nullptr));
    EXPECT_TRUE(comes_true([&] { return thread_status(tid, "Name").empty(); }));
}

TEST_F(async, a_stopped_timer_does_not_wake_the_thread)
{
    pid_t tid = service_tid(context);
    probe timed(context);

    ucs_async_lock(context);
    ucs_async_timer_start(timed.timer, 200 * UCS_NSEC_PER_MSEC);
    ucs_async_timer_stop(timed.timer);
    ucs_async_unlock(context);

    ASSERT_TRUE(comes_true([&] { return thread_status(tid, "State")[0] == 'S'; }));
    usleep(50000);
    std::string sleeps = thread_status(tid, "voluntary_ctxt_switches");
    usleep(250000);
    EXPECT_EQ(sleeps, thread_status(tid, "voluntary_ctxt_switches"));
    EXPECT_EQ(0, timed.calls);
}

TEST_F(async, a_oneshot_watch_fires_once_for_each_start)
{
    probe watched(context);

    for (int i = 1; i <= 3; ++i) {
        ASSERT_EQ(UCS_OK, watched.start_watch(EPOLLIN | EPOLLONESHOT));
        settle();
        EXPECT_EQ(i, watched.calls);
    }
}

TEST_F(async, a_stop_wins_over_an_event_that_waits_for_the_lock)
{
    probe both(context);

    ucs_async_lock(context);
    EXPECT_EQ(UCS_OK, both.start_watch(EPOLLIN));
    ucs_async_timer_start(both.timer, 0);
    usleep(20000);
    both.stop();
    both.stop();
    ucs_async_unlock(context);

    settle();
    EXPECT_EQ(0, both.calls);
}

TEST_F(async, a_callback_may_free_itself_and_others_that_are_ready)
{
    std::vector<probe *> probes;
    std::atomic<int>     calls(0);

    ucs_async_lock(context);
    for (int i = 0; i < 8; ++i) {
        probes.push_back(new probe(context));
        probes.back()->action = [&] {
            for (probe *each : probes) {
                delete each;
            }
            ++calls;
        };
        EXPECT_EQ(UCS_OK, probes.back()->start_watch(EPOLLIN));
        ucs_async_timer_start(probes.back()->timer, 0);
    }
    ucs_async_unlock(context);

    settle();
    EXPECT_EQ(1, calls);
}

TEST_F(async, ten_thousand_timers_fire_in_order_and_never_early)
{
    std::vector<std::unique_ptr<probe>> probes;
    std::atomic<int>                    fired(0);
    std::mt19937                        random(4);
    ucs_time_t                          last = 0;

    ucs_async_lock(context);
    for (int i = 0; i < 10000; ++i) {
        probe     *each     = probes.emplace_back(new probe(context)).get();
        ucs_time_t delay    = random() % (50 * UCS_NSEC_PER_MSEC);
        ucs_time_t earliest = ucs_time_now() + delay;

        each->action = [&, each, earliest] {
            EXPECT_GE(ucs_time_now(), earliest);
            EXPECT_LE(std::exchange(last, each->timer->elem.key), each->timer->elem.key);
            EXPECT_FALSE(ucs_async_timer_is_running(each->timer));
            ++fired;
        };
        ucs_async_timer_start(each->timer, ~0ul);
        if (i % 2 == 0) {
            ucs_async_timer_start(each->timer, delay);
        }
    }
    ucs_async_unlock(context);

    EXPECT_TRUE(comes_true([&] { return fired >= 5000; }));
    settle();
    for (size_t i = 0; i < probes.size(); ++i) {
        ASSERT_EQ(i % 2 == 0, probes[i]->calls);
        ASSERT_EQ(i % 2 == 1, ucs_async_timer_is_running(probes[i]->timer));
    }
}

TEST_F(async, a_timer_that_restarts_itself_does_not_starve_watches)
{
    probe busy(context), watched(context);

    busy.action = [&] { ucs_async_timer_start(busy.timer, 0); };
    busy.action();
    EXPECT_TRUE(comes_true([&] { return busy.calls > 2; }));
    ASSERT_EQ(UCS_OK, watched.start_watch(EPOLLIN | EPOLLONESHOT));
    EXPECT_TRUE(comes_true([&] { return watched.calls == 1; }));
}

TEST_F(async, threads_may_create_use_and_destroy_contexts_at_once)
{
    auto churn = [] {
        for (int i = 0; i < 200; ++i) {
            ucs_async_context_t *own  = new_context();
            probe               *both = new probe(own);

            EXPECT_EQ(UCS_OK, both->start_watch(EPOLLIN | EPOLLONESHOT));
            ucs_async_timer_start(both->timer, 0);
            if (i % 8 == 0) {
                EXPECT_TRUE(comes_true([&] { return both->calls == 2; }));
            }
            delete both;
            ucs_async_context_destroy(own);
        }
    };

    ucs_async_context_destroy(std::exchange(context, nullptr));
    std::thread first(churn), second(churn);
    churn();
    first.join();
    second.join();
}

TEST_F(async, a_forked_child_starts_afresh_and_leaves_its_parent_working)
{
    probe inherited(context);

    ASSERT_EQ(UCS_OK, inherited.start_watch(0));
    ucs_async_timer_start(inherited.timer, ~0ul);
    settle();

    ucs_async_lock(context);
    EXPECT_TRUE(passes_in_child([&] {
        EXPECT_EQ(-1, fcntl(inherited.fd, F_GETFD));
#ifndef __SANITIZE_THREAD__ /* which allows no new thread after such a fork */
        ucs_async_context_t *fresh = new_context();
#endif
        inherited.stop();
        EXPECT_EQ(UCS_ERR_CANCELED, inherited.start_watch(EPOLLIN));
        ucs_async_context_destroy(context);
#ifndef __SANITIZE_THREAD__
        EXPECT_NE(0, service_tid(fresh));
        ucs_async_context_destroy(fresh);
#endif
    }));
    ucs_async_unlock(context);

    ASSERT_EQ(UCS_OK, inherited.start_watch(EPOLLIN | EPOLLONESHOT));
    EXPECT_TRUE(comes_true([&] { return inherited.calls == 1; }));
}

TEST_F(async, misuse_is_explained_and_harms_nothing)
{
    probe                watched(context), twin(context);
    ucs_async_context_t *unused;

    ASSERT_EQ(UCS_OK, watched.start_watch(0));
    EXPECT_TRUE(logs("cannot watch", [&] {
        EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, ucs_async_watch_start(twin.watch, watched.fd, EPOLLIN));
    }));
    EXPECT_TRUE(logs("still has 1 handler", [&] { ucs_async_context_destroy(context); }));
    EXPECT_TRUE(logs("use UCS_ASYNC_MODE_THREAD", [&] {
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucs_async_context_create(UCS_ASYNC_MODE_SIGNAL, &unused));
    }));

    twin.stop();
    ASSERT_EQ(UCS_OK, watched.start_watch(EPOLLIN | EPOLLONESHOT));
    EXPECT_TRUE(comes_true([&] { return watched.calls == 1; }));
}

TEST_F(async, an_event_handler_follows_its_events_until_removed)
{
    std::atomic<int> seen(0);
    int              fd  = ucs_fd_own(eventfd(0, 0));
    auto             set = [&] {
        auto note = [](int, ucs_event_set_types_t events, void *arg) {
            *(std::atomic<int> *)arg |= events;
        };

        return ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd, UCS_EVENT_SET_EVREAD, note,
                                                       &seen, context);
    };

    ASSERT_EQ(UCS_OK, set());
    EXPECT_TRUE(logs("already has", [&] { EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, set()); }));
    settle();
    EXPECT_EQ(0, seen);

    EXPECT_EQ(UCS_OK,
              ucs_async_modify_handler(fd, UCS_EVENT_SET_EVWRITE | UCS_EVENT_SET_EDGE_TRIGGERED));
    EXPECT_TRUE(comes_true([&] { return seen == UCS_EVENT_SET_EVWRITE; }));
    EXPECT_EQ(UCS_OK, ucs_async_remove_handler(fd, 1));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_async_remove_handler(fd, 1));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_async_modify_handler(fd, 0));
    ucs_fd_close(&fd);
}

TEST_F(async, a_periodic_timer_that_removes_itself_last_ends_the_thread)
{
    static std::atomic<int>   ticks;
    static std::atomic<pid_t> tid;
    auto                      tick = [](int id, ucs_event_set_types_t, void *) {
        tid = gettid();
        if (++ticks == 3) {
            EXPECT_EQ(UCS_OK, ucs_async_remove_handler(id, 0));
        }
    };
    int id;

    ticks = 0;
    ucs_async_context_destroy(std::exchange(context, nullptr));
    ASSERT_EQ(UCS_OK, ucs_async_add_timer(UCS_ASYNC_MODE_THREAD, UCS_NSEC_PER_MSEC, tick, nullptr,
                                          nullptr, &id));
    EXPECT_TRUE(comes_true([] { return (ticks > 0) && thread_status(tid, "Name").empty(); }));
    EXPECT_EQ(3, ticks);
}
