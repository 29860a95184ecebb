/* Sets and reads the kernel's view of a TCP connection. */
#include "tcp_socket.h"

#include <ucs/sys/inet.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

enum { UCT_TCP_DISCARD_READS = 256 };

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

int uct_tcp_socket_is_unanswered(int fd, double silence_timeout)
{
    const unsigned  answer_ms = ucs_max(ucs_min(silence_timeout * 1000 / 4, 1000.0), 1.0);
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
