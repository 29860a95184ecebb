/* Sealed memory files. A mapping faults past its file's end, so the seals are
 * what stops a peer from crashing us. */
#include <ucs/memory/memfd.h>

#include <ucs/sys/fd.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

size_t ucs_memfd_max_size(void)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

ucs_status_t ucs_memfd_create(const char *name, size_t size, int *fd_p)
{
    int fd;

    /* The kernel would end the process with SIGXFSZ. */
    if (size > ucs_memfd_max_size()) {
        errno = EFBIG;
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    fd = ucs_fd_own(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if ((fd < 0) || (ftruncate(fd, size) < 0) ||
        (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)) {
        ucs_fd_close(&fd);
        return ucs_sys_error(errno);
    }

    *fd_p = fd;
    return UCS_OK;
}

ucs_status_t ucs_memfd_map(int fd, size_t size, void **addr_p)
{
    return ucs_memfd_map_at(fd, 0, size, addr_p);
}

ucs_status_t ucs_memfd_map_at(int fd, size_t offset, size_t size, void **addr_p)
{
    int         seals = fcntl(fd, F_GET_SEALS);
    struct stat info;
    void       *addr;

    /* The seal first: only then does the size stay true. */
    if ((seals < 0) || !(seals & F_SEAL_SHRINK) || (fstat(fd, &info) < 0) ||
        ((size_t)info.st_size < size) || ((size_t)info.st_size - size < offset)) {
        errno = EINVAL;
        return UCS_ERR_INVALID_PARAM;
    }

    addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (addr == MAP_FAILED) {
        return ucs_sys_error(errno);
    }

    *addr_p = addr;
    return UCS_OK;
}
