/* What errno values mean, as a status and in words. */
#include <ucs/sys/error.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

ucs_status_t ucs_sys_error(int err)
{
    switch (err) {
    case ENOMEM:
    case ENOBUFS:
        return UCS_ERR_NO_MEMORY;
    case EMFILE:
    case ENFILE:
    case ENOSPC:
    case ETOOMANYREFS:
        return UCS_ERR_EXCEEDS_LIMIT;
    case EAGAIN:
        return UCS_ERR_NO_RESOURCE;
    case EINVAL:
    case EBADF:
        return UCS_ERR_INVALID_PARAM;
    case EFAULT:
    case EADDRNOTAVAIL:
    case ENAMETOOLONG:
        return UCS_ERR_INVALID_ADDR;
    case EADDRINUSE:
    case EBUSY:
        return UCS_ERR_BUSY;
    case EEXIST:
        return UCS_ERR_ALREADY_EXISTS;
    case ENOENT:
        return UCS_ERR_NO_ELEM;
    case ENODEV:
        return UCS_ERR_NO_DEVICE;
    case ENOSYS:
    case EOPNOTSUPP:
    case EAFNOSUPPORT:
    case EPROTONOSUPPORT:
        return UCS_ERR_UNSUPPORTED;
    case ECONNREFUSED:
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case ENETUNREACH:
    case ENETDOWN:
        return UCS_ERR_UNREACHABLE;
    case ECONNRESET:
    case ECONNABORTED:
    case EPIPE:
        return UCS_ERR_CONNECTION_RESET;
    case ENOTCONN:
        return UCS_ERR_NOT_CONNECTED;
    case ETIMEDOUT:
        return UCS_ERR_TIMED_OUT;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

const char *ucs_sys_strerror(int err)
{
    static __thread char text[160];
    const char          *remedy = "";
    char                 scratch[80];

    if ((err == EMFILE) || (err == ETOOMANYREFS)) {
        remedy = " (raise the limit with 'ulimit -n')";
    } else if (err == ENFILE) {
        remedy = " (raise fs.file-max with sysctl, and check 'ulimit -n')";
    }

    snprintf(text, sizeof(text), "%s%s", strerror_r(err, scratch, sizeof(scratch)), remedy);
    return text;
}
