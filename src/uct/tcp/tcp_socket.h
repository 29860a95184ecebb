/* The kernel's view of a TCP connection. */
#ifndef UCT_TCP_SOCKET_H
#define UCT_TCP_SOCKET_H

#include <ucs/config/parser.h>

BEGIN_C_DECLS

enum { UCT_TCP_DEFAULT_SILENCE = 30 }; /* seconds */

/* UCX's settings for a socket. A time is in seconds, and 0 if it is not set. */
typedef struct {
    double        keep_idle, keep_interval;
    unsigned long keep_count;
    double        user_timeout;
    double        probe_after;
    size_t        send_buffer, receive_buffer;
} uct_tcp_socket_config_t;

extern ucs_config_field_t uct_tcp_socket_config_table[];

/* Completes the settings for use. A silence timeout of INFINITY, which is one that was not set,
 * becomes what they come to, if they say anything of it. */
void uct_tcp_socket_config_settle(uct_tcp_socket_config_t *config, double *silence_timeout_p);

/* uct_ip_configure_stream(), and then what the settled settings ask for. */
void uct_tcp_socket_configure(int fd, const uct_tcp_socket_config_t *config,
                              double silence_timeout);

/* For a socket on loopback, before it connects or listens. There is no congestion to control, and
 * some algorithms would pace it. */
void uct_tcp_socket_set_unpaced(int fd);

/* Has closing send a reset. A peer that is still alive would take a FIN for this side's death, and
 * not report what it has lost. */
void uct_tcp_socket_set_abortive(int fd);

/* Reads and drops what has arrived. Returns whether the peer may still be reading. */
int uct_tcp_socket_discard_input(int fd);

/* Bytes written that the peer's host has not acknowledged. */
unsigned uct_tcp_socket_unacked(int fd);

/* Whether the kernel keeps sending, and for that many seconds has heard nothing back. A peer that
 * is stopped or does not read still has a kernel that answers. */
int uct_tcp_socket_is_unanswered(int fd, double silence_timeout);

/* Lets the kernel hold that many received bytes, within tcp_rmem, and go on tuning from there. */
void uct_tcp_socket_reserve_input(int fd, int bytes);

END_C_DECLS

#endif
