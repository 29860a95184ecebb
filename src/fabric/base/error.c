/* The engine's statuses as libfabric's errors. */
#include "objects.h"

#include <ucp/config/secret.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

int fab_error(ucs_status_t status)
{
    switch (status) {
    case UCS_OK:
        return 0;
    case UCS_ERR_NO_RESOURCE:
        return FI_EAGAIN;
    case UCS_ERR_NO_MEMORY:
        return FI_ENOMEM;
    case UCS_ERR_INVALID_PARAM:
    case UCS_ERR_BUFFER_TOO_SMALL:
        return FI_EINVAL;
    case UCS_ERR_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case UCS_ERR_INVALID_ADDR:
        return FI_ENOKEY;
    case UCS_ERR_OUT_OF_RANGE:
    case UCP_ERR_DENIED:
        return FI_EACCES;
    case UCS_ERR_MESSAGE_TRUNCATED:
        return FI_ETRUNC;
    case UCS_ERR_NO_DEVICE:
        return FI_ENODEV;
    case UCS_ERR_BUSY:
        return FI_EADDRINUSE;
    case UCS_ERR_CANCELED:
        return FI_ECANCELED;
    case UCS_ERR_TIMED_OUT:
    case UCS_ERR_ENDPOINT_TIMEOUT:
        return FI_ETIMEDOUT;
    case UCS_ERR_EXCEEDS_LIMIT:
        return FI_EMFILE;
    case UCS_ERR_UNSUPPORTED:
        return FI_EOPNOTSUPP;
    case UCS_ERR_REJECTED:
    case UCS_ERR_NOT_CONNECTED:
        return FI_ECONNREFUSED;
    case UCS_ERR_CONNECTION_RESET:
        return FI_ECONNRESET;
    default:
        return FI_EIO;
    }
}

const char *fab_error_text(int prov_errno, char *buffer, size_t max)
{
    const char *text = (prov_errno > 0) ? fi_strerror(prov_errno)
                       : (prov_errno == UCP_ERR_DENIED)
                           ? "The peer has another auth_key, or is not the endpoint that was named"
                           : ucs_status_string((ucs_status_t)prov_errno);

    if ((buffer == NULL) || (max == 0)) {
        return text;
    }
    ucs_strncpy_safe(buffer, text, max);
    return buffer;
}

void fab_error_data(const fab_fabric_t *fabric, void *bytes, size_t length, void **data_p,
                    size_t *size_p)
{
    /* Before 1.5, the caller does not set the two fields, and the second is not there. */
    if (fabric->fid.api_version < FI_VERSION(1, 5)) {
        *data_p = (length > 0) ? bytes : NULL;
    } else if ((*size_p == 0) || (*data_p == NULL)) {
        *data_p = (length > 0) ? bytes : NULL;
        *size_p = length;
    } else if ((*size_p = ucs_min(*size_p, length)) > 0) {
        memcpy(*data_p, bytes, *size_p);
    }
}
