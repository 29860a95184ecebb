/* Identities of the host, its network namespaces and the process. */
#include <ucs/sys/sys.h>

#include <ucs/debug/log.h>
#include <ucs/sys/error.h>
#include <ucs/sys/file.h>
#include <ucs/sys/math.h>
#include <ucs/sys/uid.h>

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define UCS_FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define UCS_FNV_PRIME UINT64_C(0x100000001b3)

static struct {
    pthread_once_t once;
    char           host_name[HOST_NAME_MAX + 1];
    uint64_t       host_id;
    uint64_t       process_id;
} ucs_sys = {.once = PTHREAD_ONCE_INIT};

void ucs_random_bytes(void *buffer, size_t size)
{
    size_t done = 0;

    while (done < size) {
        ssize_t count = getrandom((char *)buffer + done, size - done, 0);

        if (count >= 0) {
            done += count;
        } else if (errno != EINTR) {
            ucs_fatal("getrandom() failed: %s; Weft needs it for identities and keys",
                      ucs_sys_strerror(errno));
        }
    }
}

/* FNV-1a. */
static uint64_t ucs_sys_mix(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; ++i) {
        hash = (hash ^ ((const uint8_t *)data)[i]) * UCS_FNV_PRIME;
    }
    return hash;
}

static void ucs_sys_read_host_name(void)
{
    gethostname(ucs_sys.host_name, sizeof(ucs_sys.host_name));
}

/* Apart from the identities, since the log needs it to report their failure. */
const char *ucs_get_host_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, ucs_sys_read_host_name);
    return ucs_sys.host_name;
}

static uint64_t ucs_sys_read_host_id(void)
{
    char        boot_id[64];
    const char *text =
        ucs_file_read_line("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));

    if (*text == '\0') {
        /* Without /proc, the name is the best that every local process agrees on. */
        text = ucs_get_host_name();
    }
    return ucs_sys_mix(UCS_FNV_BASIS, text, strlen(text));
}

static void ucs_sys_renew_process_id(void)
{
    do {
        ucs_random_bytes(&ucs_sys.process_id, sizeof(ucs_sys.process_id));
    } while (ucs_sys.process_id == 0);
}

static void ucs_sys_init_ids(void)
{
    ucs_sys.host_id = ucs_sys_read_host_id();
    ucs_sys_renew_process_id();
    pthread_atfork(NULL, NULL, ucs_sys_renew_process_id);
}

uint64_t ucs_sys_host_id(void)
{
    pthread_once(&ucs_sys.once, ucs_sys_init_ids);
    return ucs_sys.host_id;
}

uint64_t ucs_get_system_id(void)
{
    return ucs_sys_host_id();
}

uint64_t ucs_sys_net_id(void)
{
    uint64_t    inode = 0;
    struct stat info;

    /* Never cached: a thread can change its namespace. */
    if (stat("/proc/thread-self/ns/net", &info) == 0) {
        inode = info.st_ino;
    }
    return ucs_sys_mix(ucs_sys_host_id(), &inode, sizeof(inode));
}

uint64_t ucs_sys_process_id(void)
{
    pthread_once(&ucs_sys.once, ucs_sys_init_ids);
    return ucs_sys.process_id;
}

size_t ucs_get_page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

void ucs_advise_pages(void *start, size_t length, int advice)
{
    size_t page = ucs_get_page_size();
    size_t skip = -(uintptr_t)start % page;

    if (length >= skip + page) {
        madvise((char *)start + skip, ucs_align_down(length - skip, page), advice);
    }
}
