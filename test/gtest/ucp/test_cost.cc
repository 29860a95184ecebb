/* What a message may cost: a small one no allocation or system call, a huge one no copy in memory.
 */
#include "tag_fixture.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

/* The linker's --wrap brings the library's allocations here. */
static thread_local size_t num_allocations;

#define COUNT_CALLS(_type, _name, _parameters, _arguments) \
    extern "C" _type __real_##_name _parameters;           \
    extern "C" _type __wrap_##_name _parameters            \
    {                                                      \
        ++num_allocations;                                 \
        return __real_##_name _arguments;                  \
    }

COUNT_CALLS(void *, malloc, (size_t size), (size))
COUNT_CALLS(void *, calloc, (size_t count, size_t size), (count, size))
COUNT_CALLS(void *, realloc, (void *old, size_t size), (old, size))
COUNT_CALLS(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
COUNT_CALLS(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
COUNT_CALLS(int, posix_memalign, (void **result, size_t alignment, size_t size),
            (result, alignment, size))

class ucp_small_message : public ucp_tag_test
{
  protected:
    /* Calls only the library, so that any cost is the library's. */
    bool exchange(unsigned count)
    {
        static uint64_t data[125], got[125];

        for (unsigned i = 0; i < count; ++i) {
            size_t length = (i & 2) ? sizeof(data) : sizeof(data[0]);
            auto   post   = [&] {
                return ucp_tag_recv_nbx(b->worker, got, length, 1, EXACT, &no_param);
            };
            void *receive = (i & 1) ? post() : nullptr;

            data[0] = i;
            if (!spin(ucp_tag_send_nbx(ep, data, length, 1, &no_param))) {
                return false;
            }
            for (unsigned n = 0; !(i & 1) && (probe(b, 1) == nullptr) && (n < MAX_SPINS); ++n) {
                progress();
            }
            if (!spin((i & 1) ? receive : post()) || (got[0] != i)) {
                return false;
            }
        }
        return true;
    }

  private:
    static constexpr unsigned MAX_SPINS = 10000000;

    bool spin(void *request)
    {
        if (!UCS_PTR_IS_PTR(request)) {
            return request == nullptr;
        }

        for (unsigned n = 0; !ucp_request_is_completed(request) && (n < MAX_SPINS); ++n) {
            progress();
        }
        ucs_status_t status = ucp_request_check_status(request);
        ucp_request_free(request);
        return status == UCS_OK;
    }
};

TEST_P(ucp_small_message, allocates_nothing_on_a_warm_path)
{
    size_t cold = num_allocations;

    start_connected();
    ASSERT_TRUE(exchange(100));

    size_t warm = num_allocations;
    ASSERT_GT(warm, cold) << "allocations are not being counted";
    ASSERT_TRUE(exchange(5000));

    /* UDP cuts a frame where its ring wraps, and the first such has the interface make its carry.
     */
    EXPECT_LE(num_allocations, warm + (over("udp") ? 1 : 0));
}

UCP_TEST_EVERY_TRANSPORT(ucp_small_message);

#ifndef __SANITIZE_THREAD__ /* which makes system calls of its own */

/* From now on, any system call of this thread but the one to exit kills the process. */
static bool forbid_system_calls()
{
    sock_filter program[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                             BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                             BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    sock_fprog  filter    = {std::size(program), program};

    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) &&
           (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

class ucp_local_message : public ucp_small_message
{
};

TEST_P(ucp_local_message, makes_no_system_call_even_with_tcp_enabled)
{
    EXPECT_EXIT(
        {
            start_connected({"TLS=all"});
            syscall(SYS_exit_group,
                    (exchange(100) && forbid_system_calls() && exchange(50000)) ? 0 : 1);
        },
        testing::ExitedWithCode(0), "");
}

UCP_TEST_OVER(ucp_local_message, "self", "posix");

#ifndef __SANITIZE_ADDRESS__ /* either sanitizer would need real memory to shadow 4 GiB */

/* Over 4 GiB of addresses. A few windows are memory of their own, and the rest all one stretch. */
class aliased_buffer
{
  public:
    static constexpr size_t WINDOW = 2 * MiB, COUNT = 2050, LENGTH = COUNT * WINDOW;
    static constexpr size_t OWN_WINDOWS[] = {0, 1023, 1024, 2047, 2048, 2049};

    aliased_buffer()
    {
        const int rights = PROT_READ | PROT_WRITE;
        int       fd     = memfd_create("aliased", MFD_CLOEXEC);

        base = static_cast<uint8_t *>(
            mmap(nullptr, LENGTH, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
        is_mapped = (base != MAP_FAILED) && (ftruncate(fd, WINDOW) == 0);
        for (size_t i = 0; is_mapped && (i < COUNT); ++i) {
            is_mapped = mmap(window(i), WINDOW, rights, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd,
                             0) != MAP_FAILED;
        }
        for (size_t i : OWN_WINDOWS) {
            is_mapped =
                is_mapped && (mmap(window(i), WINDOW, rights,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
        }
        close(fd);
    }

    ~aliased_buffer()
    {
        munmap(base, LENGTH);
    }

    uint8_t *window(size_t index) const
    {
        return base + index * WINDOW;
    }

    uint8_t *base;
    bool     is_mapped;
};

class ucp_huge_message : public ucp_tag_test
{
};

TEST_P(ucp_huge_message, of_over_4_gib_arrives_in_place)
{
    aliased_buffer      from, to;
    transfer           &got   = add_transfer();
    ucp_request_param_t param = got.recv_param();
    std::vector<size_t> marked(std::begin(from.OWN_WINDOWS), std::end(from.OWN_WINDOWS));

    ASSERT_TRUE(from.is_mapped && to.is_mapped);
    marked.push_back(1); /* stands for all that are aliased */
    for (size_t i : marked) {
        memcpy(from.window(i), pattern(from.WINDOW, i).data(), from.WINDOW);
    }

    start();
    got.started(ucp_tag_recv_nbx(b->worker, to.base, to.LENGTH, 1, EXACT, &param));
    EXPECT_EQ(UCS_OK, wait(ucp_tag_send_nbx(ep, from.base, from.LENGTH, 1, &no_param)));
    EXPECT_EQ(UCS_OK, outcome(got));
    EXPECT_EQ(from.LENGTH, got.info.length);
    for (size_t i : marked) {
        EXPECT_EQ(0, memcmp(from.window(i), to.window(i), from.WINDOW)) << "window " << i;
    }
    nodes.clear(); /* before the buffers go */
}

UCP_TEST_OVER(ucp_huge_message, "posix", "tcp");

#endif
#endif
