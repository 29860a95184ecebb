/* Processes on one host: forks, containers, sandboxes, what they leave, and sharing the CPUs. */
#include "process.h"

#include <cstdarg>
#include <filesystem>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <utility>

SCENARIO(fork, a_child_starts_afresh_and_exits_without_harming_its_parent, LOCAL)
{
    connected_pair p(way);
    blob           address = p.server.run([](node &n) { return n.address(); });

    p.server.serve();
    p.server.run([](node &n) { n.recv(2, 4 * MiB); });
    p.client.run([=, at = p.server_address()](node &n) {
        int status;

        n.send(0, 1, 4 * MiB);
        pid_t child = fork();
        if (child == 0) {
            {
                node fresh;

                (way.by == meeting::address) ? fresh.connect(address) : fresh.connect(at);
                fresh.finish(fresh.send(0, 2, 4 * MiB));
            }

            /* As a program's exit handlers would. */
            ucp_worker_destroy(n.worker);
            ucp_cleanup(n.context);

            /* The leak checker cannot work in the child of a process with threads. */
            is_sanitized ? _exit(EXIT_SUCCESS) : exit(EXIT_SUCCESS);
        }
        ASSERT_SYS(waitpid(child, &status, 0));
        EXPECT_EQ(0, status);
    });

    p.client.serve();
    p.server.run([](node &n) { n.recv(1, 4 * MiB), n.finish_all(); });
    exchange(p.client, 0, p.server, 0);
}

SCENARIO(fork, a_child_that_lives_on_hides_neither_its_parents_death_nor_its_port, LOCAL)
{
    connected_pair p(way);

    /* A child has its parent's descriptors until fork() returns in it. */
    p.server.run([](node &) {
        int  started[2];
        char byte;

        ASSERT_SYS(pipe(started));
        if (fork() == 0) {
            ASSERT_SYS(write(started[1], "", 1));
            pause();
        }
        EXPECT_EQ(1, read(started[0], &byte, 1));
    });
    p.server.kill();
    p.client.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 2)); });

    process successor(p.server_host, p.settings());
    p.connect(p.client, successor);
}

static void check_shared_memory_across(route way, int namespaces)
{
    connected_pair p(way, {.namespaces = namespaces});

    for (size_t size : {20 * KiB, 4 * MiB}) {
        exchange(p.client, 0, p.server, 0, size);
    }
    p.server.kill();
    p.client.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(0, 2)); });
}

SCENARIO(containers, separate_user_namespaces_share_memory, each({medium::shm}))
{
    check_shared_memory_across(way, CLONE_NEWUSER);
}

SCENARIO(containers, separate_pid_namespaces_share_memory, each({medium::shm}))
{
    check_shared_memory_across(way, CLONE_NEWPID);
}

SCENARIO(containers, separate_user_and_pid_namespaces_share_memory, each({medium::shm}))
{
    check_shared_memory_across(way, CLONE_NEWUSER | CLONE_NEWPID);
}

/* As a container's policy does, for all threads of the caller. */
static void refuse_direct_copy()
{
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
    sock_fprog  program = {std::size(rules), rules};

    ASSERT_SYS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    EXPECT_EQ(0,
              syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

SCENARIO(direct_copy, refused_from_the_start_loses_nothing, each({medium::shm}))
{
    connected_pair p(way, {{{"UCX_LOG_LEVEL", "diag"}}, true, 0, refuse_direct_copy});

    exchange(p.client, 0, p.server, 0, 4 * MiB);
    EXPECT_GE(printed("process_vm_readv"), 1u);
}

SCENARIO(direct_copy, refused_to_either_side_in_mid_transfer_loses_nothing, each({medium::shm}))
{
    constexpr size_t size = 64 * MiB;
    site             s(way);

    for (const char *refused : {"process_vm_readv", "process_vm_writev"}) {
        const setup verbose = {{{"UCX_LOG_LEVEL", "diag"}}};
        process     receiver(s.server_host, verbose), sender(s.server_host, verbose);
        process    &barred = (strcmp(refused, "process_vm_readv") == 0) ? receiver : sender;

        s.connect(sender, receiver);
        sender.run([](node &n) { n.send(0, 1, size); });
        receiver.run([](node &n) {
            n.until([&] { return n.has_message(1); });
            operation &op = n.recv(1, size);

            n.until([&] { return op.is_done() || holds(op.data.get(), 64, 1); });
            EXPECT_FALSE(op.is_done());
        });

        /* Given time, either side would copy all the rest, and the other never be refused. */
        barred.run([](node &) { refuse_direct_copy(); });
        sender.run([](node &n) { ucp_worker_progress(n.worker); });
        barred.run([=](node &n) { n.until([=] { return printed(refused) > 0; }); });
        sender.start([](node &n) { n.finish_all(); });
        receiver.run([](node &n) { n.finish_all(); });
        sender.join();
        exchange(sender, 0, receiver, 0, 4 * MiB);
    }
}

/* The library's calls for direct copy come here, since it is linked into this program. They act as
 * Yama does with a ptrace_scope of 1, on any kernel, once a scenario has set `yama`. */

struct yama_state {
    bool allows_any[4096]; /* by process number */
};

static yama_state *yama;
static bool        stops_before_writing;
static size_t      bytes_copied_directly;

static void stand_in_for_yama()
{
    yama = static_cast<yama_state *>(
        mmap(nullptr, sizeof(*yama), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

extern "C" int prctl(int option, ...) noexcept
{
    unsigned long args[4];
    va_list       list;

    va_start(list, option);
    for (unsigned long &arg : args) {
        arg = va_arg(list, unsigned long);
    }
    va_end(list);

    if (yama && (option == PR_SET_PTRACER)) {
        yama->allows_any[getpid()] = (args[0] == PR_SET_PTRACER_ANY);
    }
    long result = syscall(SYS_prctl, option, args[0], args[1], args[2], args[3]);
    return (yama && (option == PR_SET_PTRACER)) ? 0 : result;
}

static ssize_t copy_directly(long call, pid_t pid, const iovec *local, unsigned long num_local,
                             const iovec *remote, unsigned long num_remote, unsigned long flags)
{
    if (yama && (pid != getpid()) && !yama->allows_any[pid]) {
        errno = EPERM;
        return -1;
    }

    ssize_t count = syscall(call, pid, local, num_local, remote, num_remote, flags);
    __atomic_fetch_add(&bytes_copied_directly, std::max<ssize_t>(count, 0), __ATOMIC_RELAXED);
    return count;
}

extern "C" ssize_t process_vm_readv(pid_t pid, const iovec *local, unsigned long num_local,
                                    const iovec *remote, unsigned long num_remote,
                                    unsigned long flags) noexcept
{
    return copy_directly(SYS_process_vm_readv, pid, local, num_local, remote, num_remote, flags);
}

extern "C" ssize_t process_vm_writev(pid_t pid, const iovec *local, unsigned long num_local,
                                     const iovec *remote, unsigned long num_remote,
                                     unsigned long flags) noexcept
{
    if (std::exchange(stops_before_writing, false)) {
        raise(SIGSTOP);
    }
    return copy_directly(SYS_process_vm_writev, pid, local, num_local, remote, num_remote, flags);
}

/* The sender makes no call meanwhile, so only a direct copy can bring the payload. */
static void expect_direct_copy(process &sender, process &receiver)
{
    sender.run([](node &n) { n.send(0, 1, 4 * MiB); });
    receiver.run([](node &n) {
        n.finish(n.recv(1, 4 * MiB));
        EXPECT_GE(bytes_copied_directly, 4 * MiB);
    });
    sender.run([](node &n) { n.finish_all(); });
}

SCENARIO(ptrace, is_allowed_only_once_a_peer_is_refused_and_direct_copy_then_works,
         each({medium::shm}))
{
    stand_in_for_yama();
    site    s(way);
    process server(s.server_host), client(s.server_host);

    server.run([](node &n) { n.address(), n.map(MiB, true); });
    client.run([](node &n) { n.address(); });
    EXPECT_FALSE(yama->allows_any[server.pid] || yama->allows_any[client.pid]);

    s.connect(client, server);
    expect_direct_copy(client, server);
    expect_direct_copy(server, client);
}

SCENARIO(ptrace, is_not_allowed_where_no_peer_gains_by_it, each({medium::shm}))
{
    const setup filtered = {.prepare = refuse_direct_copy};
    const setup opposed  = {{{"UCX_POSIX_DIRECT_COPY", "n"}}};

    stand_in_for_yama();
    site s(way);

    for (auto [first, second] : {std::pair{filtered, filtered}, {opposed, {}}, {{}, opposed}}) {
        process server(s.server_host, first), client(s.server_host, second);

        s.connect(client, server);
        exchange(client, 0, server, 0, MiB);
        EXPECT_FALSE(yama->allows_any[server.pid] || yama->allows_any[client.pid]);
    }
}

/* Leaves the sender stopped with a piece claimed, and the receiver with all the others. */
static void stop_sender_in_mid_piece(connected_pair &p)
{
    int status;

    p.client.run([](node &n) { n.send(0, 1, 4 * MiB); });
    p.server.run([](node &n) {
        n.until([&] { return n.has_message(1); });
        n.ops.clear();
        n.recv(1, 4 * MiB);
    });
    p.client.start([](node &n) {
        stops_before_writing = true;
        n.until([] { return !stops_before_writing; });
    });
    ASSERT_SYS(waitpid(p.client.pid, &status, WUNTRACED));
    EXPECT_TRUE(WIFSTOPPED(status));

    p.server.run([](node &n) {
        double deadline = now() + node::patience;

        while (((ucp_worker_progress(n.worker) > 0) || (ucp_worker_arm(n.worker) != UCS_OK)) &&
               (now() < deadline)) {
        }
        EXPECT_LT(now(), deadline) << "the receiver cannot sleep";
        EXPECT_FALSE(n.ops.front().is_done());
    });
}

/* Waits for the first operation, for so long that only a lost wake-up takes half of the time. */
static ucs_status_t sleep_until_received(node &n)
{
    double       start  = now();
    ucs_status_t status = n.wait(n.ops.front());

    EXPECT_LT(now() - start, node::patience / 2);
    return status;
}

SCENARIO(stopped_sender, wakes_the_receiver_when_its_piece_lands, each({medium::shm}))
{
    connected_pair p(way);

    stop_sender_in_mid_piece(p);
    p.server.start([](node &n) { EXPECT_EQ(UCS_OK, sleep_until_received(n)); });
    pause_for(0.05);
    p.client.resume();
    p.client.join();
    p.server.join();
}

SCENARIO(stopped_sender, holds_up_its_receive_but_no_forced_close,
         each({medium::shm}, {meeting::listener}))
{
    for (bool dies : {false, true}) {
        connected_pair p(way);

        stop_sender_in_mid_piece(p);
        p.server.run([](node &n) {
            n.wait(n.close(0, UCP_EP_CLOSE_FLAG_FORCE));
            n.idle(0.05);
            EXPECT_FALSE(n.ops.front().is_done()) << "its buffer may still be written";
        });

        p.server.start([](node &n) { EXPECT_LT(sleep_until_received(n), UCS_OK); });
        if (dies) {
            p.client.kill();
        } else {
            p.client.resume();
            p.client.join();
        }
        p.server.join();
    }
}

/* Allocated regions. */

static ucp_rkey_h unpack(node &n, const region &from)
{
    ucp_rkey_h key = nullptr;

    EXPECT_EQ(UCS_OK, ucp_ep_rkey_unpack(n.eps.at(0).handle, from.key.bytes, &key));
    return key;
}

static bool can_map(node &n, const region &from)
{
    ucp_rkey_h   key = unpack(n, from);
    void        *pointer;
    ucs_status_t status = ucp_rkey_ptr(key, from.address, &pointer);

    ucp_rkey_destroy(key);
    return status == UCS_OK;
}

SCENARIO(regions, of_a_stopped_owner_are_mapped_without_its_help, each({medium::shm}))
{
    connected_pair p(way);
    region         target = p.server.run([](node &n) { return n.map(MiB, true); });

    p.server.stop();
    p.client.run([=](node &n) { EXPECT_TRUE(can_map(n, target)); });
    p.server.resume();
}

SCENARIO(regions, of_a_stopped_owner_in_another_container_are_waited_for_only_once,
         each({medium::shm}, {meeting::address}))
{
    connected_pair p(way, {.namespaces = CLONE_NEWUSER | CLONE_NEWPID});
    region         target = p.server.run([](node &n) { return n.map(MiB, true); });

    p.client.run([=](node &n) { EXPECT_TRUE(n.look_until([&] { return can_map(n, target); })); });
    p.server.stop();
    p.client.run([=](node &n) {
        double start = now();

        for (int i = 0; i < 30; ++i) {
            EXPECT_FALSE(can_map(n, target));
        }
        EXPECT_LT(now() - start, 15);
    });
    p.server.resume();
    p.client.run([=](node &n) { EXPECT_TRUE(n.look_until([&] { return can_map(n, target); })); });
}

SCENARIO(regions, keep_within_the_limit_on_the_size_of_files,
         each({medium::shm}, {meeting::address}))
{
    connected_pair p(way, {.prepare = [] {
                         const rlimit limit = {8 * MiB, 8 * MiB};

                         ASSERT_SYS(setrlimit(RLIMIT_FSIZE, &limit));
                     }});

    for (size_t size : {4 * MiB, 4 * MiB, 16 * MiB, 4 * KiB}) {
        region target = p.server.run([=](node &n) { return n.map(size, true); });

        p.client.run([=](node &n) { EXPECT_EQ(size < 8 * MiB, can_map(n, target)); });
    }
}

SCENARIO(regions, leave_the_program_half_of_its_mappings, each({medium::shm}, {meeting::address}))
{
    connected_pair p(way, {.prepare = [] {
                         ASSERT_SYS(mount("tmpfs", "/proc/sys/vm", "tmpfs", 0, nullptr));
                         write_file("/proc/sys/vm/max_map_count", "20\n");
                     }});

    for (int i = 0; i < 12; ++i) {
        region target = p.server.run([](node &n) { return n.map(4 * KiB, true); });

        p.client.run([=](node &n) { EXPECT_EQ(i < 10, can_map(n, target)); });
    }
}

SCENARIO(sigkill, leaves_no_file_socket_or_shared_memory, LOCAL)
{
    const char *const folders[] = {"/dev/shm", "/run", "/tmp", "/var/tmp"};

    ASSERT_SYS(unshare(CLONE_NEWIPC));
    for (const char *folder : folders) {
        ASSERT_SYS(mount("tmpfs", folder, "tmpfs", 0, nullptr));
    }
    ASSERT_SYS(chdir("/tmp"));

    connected_pair p(way);
    process        witness(p.server_host, p.settings());

    p.connect(witness, p.server);
    p.server.run([](node &n) { n.map(MiB, true); });
    exchange(p.client, 0, p.server, 0, 4 * MiB);
    p.client.kill();
    p.server.kill();

    for (const char *folder : folders) {
        EXPECT_TRUE(std::filesystem::is_empty(folder)) << folder;
    }
    std::string segments = read_file("/proc/sysvipc/shm");
    EXPECT_EQ(1, std::count(segments.begin(), segments.end(), '\n')) << segments;

    /* A survivor keeps only what is its own. */
    witness.run([=](node &n) {
        std::string maps, sockets;

        n.wait_error(0);
        EXPECT_TRUE(n.look_until([&] {
            maps    = read_file("/proc/self/maps");
            sockets = read_file("/proc/self/net/unix");
            return (maps.find("/memfd:") == maps.rfind("/memfd:")) &&
                   (sockets.find('@') == sockets.rfind('@'));
        })) << maps
            << sockets;
    });
}

/* Yielding. The library's calls come here, since it is linked into this program. So do those of the
 * leak checker, with the allocator locked, where a thread-local with a destructor would hang. */

static size_t                                    num_yields;
static thread_local const std::function<void()> *at_next_yield;

extern "C" int sched_yield() noexcept
{
    __atomic_fetch_add(&num_yields, 1, __ATOMIC_RELAXED);
    if (at_next_yield) {
        (*std::exchange(at_next_yield, nullptr))();
    }
    return syscall(SYS_sched_yield);
}

static size_t count_idle_yields(node &n)
{
    n.idle(0.01);
    size_t before = num_yields;
    for (int i = 0; i < 100; ++i) {
        ucp_worker_progress(n.worker);
    }
    return num_yields - before;
}

/* The work is a callback that is put off to progress. */
static bool does_work_that_came_while_it_yielded(node &n)
{
    static bool         is_done;
    ucp_request_param_t param = {};
    unsigned            count = 0;

    param.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_CALLBACK;
    param.cb.send      = [](void *request, ucs_status_t, void *) {
        is_done = true;
        ucp_request_free(request);
    };

    const std::function<void()> flush = [&] {
        EXPECT_TRUE(UCS_PTR_IS_PTR(ucp_worker_flush_nbx(n.worker, &param)));
    };

    at_next_yield = &flush;
    for (int i = 0; (i < 100) && at_next_yield; ++i) {
        count = ucp_worker_progress(n.worker);
    }
    at_next_yield = nullptr;
    return std::exchange(is_done, false) && (count > 0);
}

/* Binds to the caller's `nth` CPU. */
static setup on_cpu(int nth)
{
    cpu_set_t allowed, chosen;

    ASSERT_SYS(sched_getaffinity(0, sizeof(allowed), &allowed));
    if (CPU_COUNT(&allowed) <= nth) {
        skip_scenario("there is only one CPU");
    }

    CPU_ZERO(&chosen);
    for (int cpu = 0; nth >= 0; ++cpu) {
        if (CPU_ISSET(cpu, &allowed) && (nth-- == 0)) {
            CPU_SET(cpu, &chosen);
        }
    }
    return {.prepare = [=] { ASSERT_SYS(sched_setaffinity(0, sizeof(chosen), &chosen)); }};
}

SCENARIO(crowding, idle_progress_yields_only_while_ranks_outnumber_their_cpus, LOCAL)
{
    site    s(way);
    process server(s.server_host, s.settings(on_cpu(0)));
    process second(s.server_host, s.settings(on_cpu(1)));
    process third(s.server_host, s.settings(on_cpu(1)));

    s.connect(second, server);
    EXPECT_EQ(0u, server.run(&count_idle_yields));

    s.connect(third, server);
    EXPECT_GT(server.run(&count_idle_yields), 50u);
    EXPECT_TRUE(server.run(&does_work_that_came_while_it_yielded));

    third.kill();
    server.run([](node &n) { n.wait_error(1); });
    EXPECT_EQ(0u, server.run(&count_idle_yields));
}

SCENARIO(crowding, ranks_on_other_hosts_do_not_count, each({medium::ipv4}))
{
    connected_pair p(way, on_cpu(0));

    EXPECT_EQ(0u, p.server.run(&count_idle_yields));
}

/* The client then takes shared memory and closes its socket in the midst of the server's accept. */
SCENARIO(crowding, a_server_that_loses_its_cpu_at_every_step_loses_no_client,
         each({medium::shm}, {meeting::listener}))
{
    site    s(way);
    process server(s.server_host, on_cpu(0)), client(s.server_host, on_cpu(0));

    s.offer(server);
    server.start([](node &n) {
        const sched_param param = {};

        ASSERT_SYS(sched_setscheduler(0, SCHED_IDLE, &param));
        for (ucp_tag_t tag = 0; tag < 10; ++tag) {
            n.finish(n.recv(tag, 8));
            EXPECT_EQ(UCS_OK, n.eps.at(tag).error);
        }
    });
    for (ucp_tag_t tag = 0; tag < 10; ++tag) {
        client.run([=, ep = s.dial(client)](node &n) { n.finish(n.send(ep, tag, 8)); });
    }
    server.join();
    server.kill();
}

/* Long enough for an idle TCP interface to stop polling its sockets. */
static void keep_shared_memory_busy(node &n, const std::function<bool()> &is_done)
{
    for (ucp_tag_t round = 0; (round < 100) || !is_done(); ++round) {
        n.send(0, 7, 8);
        for (int i = 0; i < 500; ++i) {
            ucp_worker_progress(n.worker);
        }
    }
}

SCENARIO(parking, an_idle_socket_beside_busy_shared_memory_still_delivers_and_fails,
         each({medium::ipv4}))
{
    site    s(way);
    process server(s.server_host, {.can_sleep = false});
    process neighbour(s.server_host), remote(s.client_host());
    auto    park = [](node &n) { keep_shared_memory_busy(n, [] { return true; }); };

    server.run([address = neighbour.run([](node &n) { return n.address(); })](node &n) {
        n.connect(address);
        n.finish(n.flush(0));
        EXPECT_EQ("posix", n.transport(0));
    });
    neighbour.serve();
    s.connect(remote, server);
    remote.serve();

    for (size_t size : {size_t(8), 4 * MiB}) {
        server.run(park);
        remote.run([=](node &n) { n.send(0, 1, size); });
        server.run([=](node &n) {
            operation &op = n.recv(1, size);

            keep_shared_memory_busy(n, [&] { return op.is_done(); });
            n.finish(op);
        });

        /* A burst is held for the next progress call, which must not pass the interface by. */
        server.run(park);
        server.run([=](node &n) { n.send(1, 2, size), n.send(1, 3, size); });
        remote.start([=](node &n) { n.recv(2, size), n.recv(3, size), n.finish_all(); });
        server.run([](node &n) { n.finish_all(); });
        remote.join();
    }

    server.run(park);
    remote.kill();
    server.run([](node &n) { EXPECT_EQ(UCS_ERR_CONNECTION_RESET, n.wait_error(1, 2)); });
}
