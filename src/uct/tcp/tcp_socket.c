/* Sets and reads the kernel's view of a TCP connection. */
#include "tcp_socket.h"

#include <ucs/sys/inet.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

enum {
    UCT_TCP_DISCARD_READS    = 256,
    UCT_TCP_KEEPALIVE_PROBES = 4,
    UCT_TCP_KEEPALIVE_MAX    = 32767, /* the kernel's limit, in seconds */
    UCT_TCP_RTO_MAX_MS       = 44     /* TCP_RTO_MAX_MS, from Linux 6.15 */
};

static int uct_tcp_clamp(double value, int low, int high)
{
    return (value < low) ? low : ((value > high) ? high : (int)value);
}

void uct_tcp_socket_configure(int fd, double silence_timeout)
{
    /* A third of the time passes before the first probe. */
    int interval = uct_tcp_clamp(silence_timeout / 6, 1, UCT_TCP_KEEPALIVE_MAX / 2);

    ucs_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    ucs_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, 2 * interval);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, UCT_TCP_KEEPALIVE_PROBES);

    /* Probes of a closed window otherwise back off to two minutes apart. */
    ucs_socket_set(fd, IPPROTO_TCP, UCT_TCP_RTO_MAX_MS,
                   uct_tcp_clamp(silence_timeout * 1000 / 3, 1000, 120000));
}

void uct_tcp_socket_set_unpaced(int fd)
{
    static const char name[] = "reno"; /* the one that every kernel has, and allows to every user */

    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, sizeof(name) - 1);
}

void uct_tcp_socket_set_abortive(int fd)
{
    const struct linger at_once = {.l_onoff = 1, .l_linger = 0};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

int uct_tcp_socket_discard_input(int fd)
{
    char    scrap[4096];
    ssize_t result = 1;

    for (int reads = 0; (reads < UCT_TCP_DISCARD_READS) && (result > 0); ++reads) {
        result = recv(fd, scrap, sizeof(scrap), MSG_DONTWAIT | MSG_TRUNC);
    }
    return (result > 0) || ((result < 0) && ((errno == EAGAIN) || (errno == EINTR)));
}

unsigned uct_tcp_socket_unacked(int fd)
{
    int bytes = 0;

    ioctl(fd, SIOCOUTQ, &bytes);
    return bytes;
}

int uct_tcp_socket_has_ended(int fd)
{
    struct pollfd hangup = {.fd = fd, .events = POLLRDHUP};

    return poll(&hangup, 1, 0) > 0;
}

int uct_tcp_socket_is_unanswered(int fd, double silence_timeout)
{
    const unsigned  answer_ms = uct_tcp_clamp(silence_timeout * 1000 / 4, 1, 1000);
    struct tcp_info info;
    socklen_t       size = sizeof(info);

    if ((getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) ||
        (info.tcpi_last_ack_recv < silence_timeout * 1000)) {
        return 0;
    }

    /* Any answer resets the count of probes, but not that of retransmissions. */
    return (info.tcpi_probes >= 2) ||
           ((info.tcpi_retransmits >= 2) && (info.tcpi_last_data_sent > answer_ms) &&
            (info.tcpi_last_data_sent + answer_ms < info.tcpi_last_ack_recv));
}

void uct_tcp_socket_reserve_input(int fd, int bytes)
{
    /* The kernel grows the buffer to fit a low-water mark, and leaves it so. SO_RCVBUF would be
     * capped far lower, and would end the tuning. */
    ucs_socket_set(fd, SOL_SOCKET, SO_RCVLOWAT, bytes);
    ucs_socket_set(fd, SOL_SOCKET, SO_RCVLOWAT, 1);
}
