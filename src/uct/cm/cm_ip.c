/* Turns the errors of IP sockets into a connection manager's statuses and words. */
#include "cm_ip.h"

#include <ucs/debug/log.h>
#include <ucs/sys/fd.h>
#include <uct/link/address.h>

#include <errno.h>

ucs_status_t uct_cm_ip_status(int error)
{
    switch (error) {
    case ECONNREFUSED:
        return UCS_ERR_NOT_CONNECTED;
    case 0:
    case ECONNRESET:
    case ECONNABORTED:
    case EPIPE:
        return UCS_ERR_CONNECTION_RESET;
    case ENETUNREACH:
    case ENETDOWN:
    case EHOSTUNREACH:
    case EHOSTDOWN:
    case EADDRNOTAVAIL:
    case ETIMEDOUT:
        return UCS_ERR_UNREACHABLE;
    case EPROTONOSUPPORT:
        return UCS_ERR_UNSUPPORTED;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

static const char *uct_cm_ip_cause(int error)
{
    switch (error) {
    case 0:
        return "the peer closed it or exited";
    case ECONNREFUSED:
        return "nothing listens there; check the port, and that the server has started";
    case ETIMEDOUT:
        return "timed out, as the peer's host does not answer";
    case EPROTONOSUPPORT:
        return "the peer speaks another version of Weft's wire format; use one release on both "
               "sides";
    default:
        return ucs_sys_strerror(error);
    }
}

void uct_cm_ip_lose(uct_cm_ep_t *ep, int error)
{
    uct_cm_ep_on_loss(ep, uct_cm_ip_status(error), "%s", uct_cm_ip_cause(error));
}

ucs_status_t uct_cm_ip_refuse_address(const struct sockaddr_storage *address, int error)
{
    if (error == EADDRINUSE) {
        return UCS_ERR_BUSY;
    }

    ucs_error("cannot use the local address %s: %s", ucs_inet_name(address).text,
              (error == EADDRNOTAVAIL) ? "no interface of this host has that address"
                                       : ucs_sys_strerror(error));
    return UCS_ERR_IO_ERROR;
}

void uct_cm_ip_report_busy(const struct sockaddr_storage *address)
{
    ucs_error("cannot use the local address %s: the port is in use; choose another, or 0 for any",
              ucs_inet_name(address).text);
}

/* The host's id stays zero: it matters only to transports that cannot leave a host. */
size_t uct_cm_ip_peer_device(const uct_cm_ep_t *ep, void *buffer)
{
    uint8_t *bytes = memset(buffer, 0, UCT_DEVICE_ADDR_SIZE);

    bytes[UCT_DEVICE_ADDR_VERSION]   = UCT_WIRE_VERSION;
    bytes[UCT_DEVICE_ADDR_COMPONENT] = uct_cm_of(ep)->component->wire_id;
    return UCT_DEVICE_ADDR_SIZE;
}
