/* Sets and reads the kernel's view of a TCP connection. */
#include "tcp_socket.h"

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <uct/link/ip.h>

#include <errno.h>
#include <limits.h>
#include <linux/sockios.h>
#include <math.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

enum { UCT_TCP_DISCARD_READS = 256 };

/* What UCX takes for a keepalive setting that is left out, and the kernel's limits. */
enum { UCT_TCP_KEEP_IDLE = 10, UCT_TCP_KEEP_INTERVAL = 2, UCT_TCP_KEEP_COUNT = 9 };
enum { UCT_TCP_KEEP_MAX_TIME = 32767, UCT_TCP_KEEP_MAX_COUNT = 127 };

/* Settings. */

/* UCX_KEEPALIVE_INTERVAL names no transport. */
static ucs_config_field_t uct_tcp_probe_table[] = {
    {"KEEPALIVE_INTERVAL", "auto",
     "The longest that an idle peer goes unprobed, and so its restart unnoticed. It leaves the\n"
     "silence timeout as it is. auto, inf: a third of that.",
     0, UCT_CONFIG_TYPE_KEEPALIVE_TIME},

    {0}};

ucs_config_field_t uct_tcp_socket_config_table[] = {
    {"KEEPIDLE", "auto",
     "How long a connection is idle before the kernel probes it. With this or the next two set, "
     "the\n"
     "silence timeout is KEEPIDLE + KEEPCNT * KEEPINTVL, and auto stands for 10s, 9 and 2s. inf "
     "in\n"
     "any: no probes, and a silence of 10000m.",
     ucs_offsetof(uct_tcp_socket_config_t, keep_idle), UCT_CONFIG_TYPE_KEEPALIVE_TIME},

    {"KEEPCNT", "auto", "How many probes may go unanswered.",
     ucs_offsetof(uct_tcp_socket_config_t, keep_count), UCS_CONFIG_TYPE_ULUNITS},

    {"KEEPINTVL", "auto", "The time between probes.",
     ucs_offsetof(uct_tcp_socket_config_t, keep_interval), UCT_CONFIG_TYPE_KEEPALIVE_TIME},

    {"USER_TIMEOUT", "auto",
     "How long what was sent may go unacknowledged. It is the silence timeout, unless the three\n"
     "above come to less.",
     ucs_offsetof(uct_tcp_socket_config_t, user_timeout), UCT_CONFIG_TYPE_KEEPALIVE_TIME},

    {"", "", NULL, ucs_offsetof(uct_tcp_socket_config_t, probe_after),
     UCS_CONFIG_TYPE_TABLE(uct_tcp_probe_table)},

    {"SNDBUF", "auto",
     "A socket's send buffer. auto, or more than net.core.wmem_max lets a program have: the "
     "kernel\n"
     "tunes it, which goes further than that limit.",
     ucs_offsetof(uct_tcp_socket_config_t, send_buffer), UCS_CONFIG_TYPE_MEMUNITS},

    {"RCVBUF", "auto", "The same for its receive buffer, and net.core.rmem_max.",
     ucs_offsetof(uct_tcp_socket_config_t, receive_buffer), UCS_CONFIG_TYPE_MEMUNITS},

    {0}};

/* Whoever asks for a large buffer wants speed, but a buffer that is set gets no more than the
 * kernel's limit, and is never tuned. Such a size becomes "auto". */
static void uct_tcp_settle_buffer(size_t *size_p, int option, const char *variable,
                                  const char *limit)
{
    int       granted = 0, fd;
    socklen_t length  = sizeof(granted);

    if (*size_p == UCS_MEMUNITS_AUTO) {
        return;
    }

    /* The kernel doubles what it grants. */
    fd = ucs_socket_open(AF_INET, SOCK_STREAM);
    ucs_socket_set(fd, SOL_SOCKET, option, (int)ucs_min(*size_p, (size_t)INT_MAX));
    getsockopt(fd, SOL_SOCKET, option, &granted, &length);
    ucs_fd_close(&fd);
    if ((size_t)granted / 2 < *size_p) {
        ucs_diag("%s is more than %s allows, so the kernel tunes that buffer", variable, limit);
        *size_p = UCS_MEMUNITS_AUTO;
    }
}

static int uct_tcp_has_keepalive(const uct_tcp_socket_config_t *config)
{
    return (config->keep_idle != 0) || (config->keep_interval != 0) ||
           (config->keep_count != UCS_ULUNITS_AUTO);
}

/* Only for settled settings that have a keepalive. */
static double uct_tcp_keepalive_time(const uct_tcp_socket_config_t *config)
{
    return (config->keep_count == UCS_ULUNITS_INF)
               ? INFINITY
               : (config->keep_idle + (double)config->keep_count * config->keep_interval);
}

void uct_tcp_socket_config_settle(uct_tcp_socket_config_t *config, double *silence_timeout_p)
{
    double silence = config->user_timeout ?: INFINITY;

    uct_tcp_settle_buffer(&config->send_buffer, SO_SNDBUF, "UCX_TCP_SNDBUF", "net.core.wmem_max");
    uct_tcp_settle_buffer(&config->receive_buffer, SO_RCVBUF, "UCX_TCP_RCVBUF",
                          "net.core.rmem_max");

    if (uct_tcp_has_keepalive(config)) {
        config->keep_idle     = config->keep_idle ?: UCT_TCP_KEEP_IDLE;
        config->keep_interval = config->keep_interval ?: UCT_TCP_KEEP_INTERVAL;
        if (config->keep_count == UCS_ULUNITS_AUTO) {
            config->keep_count = UCT_TCP_KEEP_COUNT;
        }
        silence = ucs_min(silence, uct_tcp_keepalive_time(config));
    } else if (config->user_timeout == 0) {
        return;
    }

    if (isinf(*silence_timeout_p)) {
        *silence_timeout_p = ucs_min(silence, UCT_IP_MAX_TIME);
    }
}

static int uct_tcp_within(double value, int most)
{
    return (int)ucs_max(1.0, ucs_min(value + 0.5, (double)most));
}

/* The kernel probes at the times that were asked for, as often as it takes to fill the silence. */
static void uct_tcp_set_probes(int fd, double idle, double interval, double silence_timeout)
{
    int first = uct_tcp_within(idle, UCT_TCP_KEEP_MAX_TIME);
    int step = uct_tcp_within(ucs_max(interval, (silence_timeout - first) / UCT_TCP_KEEP_MAX_COUNT),
                              UCT_TCP_KEEP_MAX_TIME);

    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, first);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, step);
    ucs_socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT,
                   uct_tcp_within((silence_timeout - first) / step, UCT_TCP_KEEP_MAX_COUNT));
}

void uct_tcp_socket_configure(int fd, const uct_tcp_socket_config_t *config, double silence_timeout)
{
    double probe_after = config->probe_after ?: INFINITY;

    uct_ip_configure_stream(fd, silence_timeout);
    if (uct_tcp_has_keepalive(config) && (uct_tcp_keepalive_time(config) <= silence_timeout)) {
        uct_tcp_set_probes(fd, ucs_min(config->keep_idle, probe_after), config->keep_interval,
                           silence_timeout);
    } else if (probe_after < silence_timeout / 3) {
        uct_tcp_set_probes(fd, probe_after, probe_after, silence_timeout);
    } else if (uct_tcp_has_keepalive(config) && isinf(uct_tcp_keepalive_time(config))) {
        ucs_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, silence_timeout < UCT_IP_MAX_TIME);
    }

    if (config->send_buffer != UCS_MEMUNITS_AUTO) {
        ucs_socket_set(fd, SOL_SOCKET, SO_SNDBUF, (int)config->send_buffer);
    }
    if (config->receive_buffer != UCS_MEMUNITS_AUTO) {
        ucs_socket_set(fd, SOL_SOCKET, SO_RCVBUF, (int)config->receive_buffer);
    }
}

/* Connections. */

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
