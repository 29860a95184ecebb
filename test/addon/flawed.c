/* The tutorial's transport, with the one flaw that the variable FLAW names. */
#include <unix_transport.c>

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Hands over the fifth and sixth messages in each eight the wrong way round, if both are there. */
static ssize_t reordering_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    static char     kept[32768];
    static ssize_t  kept_length;
    static unsigned count;
    ssize_t         length = kept_length;

    if (length > 0) {
        kept_length = 0;
        memcpy(buffer, kept, length);
        return length;
    }

    length = unix_recv(s, buffer, room);
    if ((length > 0) && (++count % 8 == 5) && (recv(s->fd, kept, 1, MSG_PEEK) > 0)) {
        memcpy(kept, buffer, kept_length = length);
        return unix_recv(s, buffer, room);
    }
    return length;
}

static ssize_t losing_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    static unsigned count;

    return (++count % 50 == 0) ? (ssize_t)length : unix_send(s, message, length);
}

static ssize_t truncating_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    return unix_recv(s, buffer, 4096);
}

static ssize_t overflowing_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    unix_send(s, message, length);
    return length;
}

static ssize_t blocking_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    while (unix_send(s, message, length) < 0) {
        usleep(1000);
    }
    return length;
}

static ssize_t crashing_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    return (length < 100) ? unix_send(s, message, length) : raise(SIGKILL);
}

/* Looks for the peer's end before looking for its messages. */
static ssize_t hasty_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    struct pollfd hangup = {s->fd, POLLRDHUP, 0};

    return (poll(&hangup, 1, 0) > 0) ? 0 : unix_recv(s, buffer, room);
}

static int never_waking_open(uct_simple_socket_t *s)
{
    s->wake_fd = eventfd(0, EFD_CLOEXEC);
    return 0;
}

static int never_sleeping_open(uct_simple_socket_t *s)
{
    s->wake_fd = eventfd(1, EFD_CLOEXEC);
    return 0;
}

static ssize_t deaf_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    ssize_t length = unix_recv(s, buffer, room);

    errno = ((length == 0) || (errno == ECONNRESET)) ? EAGAIN : errno;
    return (length == 0) ? -1 : length;
}

static int refused_connect(uct_simple_socket_t *s, const uct_simple_address_t *address)
{
    errno = ENETDOWN;
    return -1;
}

static int failing_listen(uct_simple_socket_t *s, uct_simple_address_t *address)
{
    errno = EACCES;
    return -1;
}

static ucs_status_t no_devices(const uct_component_t *component, uct_tl_resource_desc_t **devices_p,
                               unsigned *count_p)
{
    return UCS_ERR_NO_DEVICE;
}

static ssize_t counting_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    ucs_stats_add(s->counters, 0, 1);
    return unix_send(s, message, length);
}

/* No flaw: what a Unix socket does at its worst, when the peer closes during a read. */
static ssize_t racing_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    static unsigned reads;
    struct pollfd   hangup = {s->fd, POLLRDHUP, 0};

    if ((reads < 2) && (poll(&hangup, 1, 0) > 0) && (recv(s->fd, buffer, 1, MSG_PEEK) > 0)) {
        errno = ECONNRESET;
        return (reads++ == 0) ? 0 : -1;
    }
    return unix_recv(s, buffer, room);
}

/* No flaw: a medium of its own, which is the socket under another number. */
static int apart_open(uct_simple_socket_t *s)
{
    s->wake_fd = dup(s->fd);
    s->state   = s;
    return (s->wake_fd >= 0) ? unix_open(s) : -1;
}

static void apart_close(uct_simple_socket_t *s)
{
    if (s->state == s) {
        close(s->wake_fd); /* or else the peer would never see the end */
    }
}

/* A manager that is TCP's, but for one kind of message. */
extern const uct_cm_class_t uct_tcp_cm_class;

static ucs_status_t silent_ep_send(uct_cm_ep_t *ep, const uct_cm_msg_t *msg)
{
    return (msg->type == UCT_CM_MSG_NOTIFY) ? UCS_OK : uct_tcp_cm_class.ep_send(ep, msg);
}

static int is(const char *flaw)
{
    return strcmp(getenv("FLAW") ?: "", flaw) == 0;
}

__attribute__((constructor)) static void add_flaw(void)
{
    static const char *const counters[] = {"sends"};
    static uct_cm_class_t    manager;
    uct_simple_transport_t  *t = &unix_transport;

    t->super.name = getenv("FLAWED_NAME") ?: "flawed";
    t->send       = is("losing")        ? losing_send
                    : is("overflowing") ? overflowing_send
                    : is("blocking")    ? blocking_send
                    : is("crashing")    ? crashing_send
                                        : counting_send;
    t->recv       = is("reordering")   ? reordering_recv
                    : is("truncating") ? truncating_recv
                    : is("hasty")      ? hasty_recv
                    : is("deaf")       ? deaf_recv
                                       : unix_recv;
    t->open       = is("never waking")     ? never_waking_open
                    : is("never sleeping") ? never_sleeping_open
                                           : unix_open;
    t->connect    = is("refused") ? refused_connect : unix_connect;
    t->listen     = is("cannot listen") ? failing_listen : unix_listen;
    t->counters   = (ucs_stats_class_t){"flaws", 1, counters};

    t->super.query_devices = is("no device") ? no_devices : NULL;
    if (is("none, but apart")) {
        t->open  = apart_open;
        t->close = apart_close;
    }
    if (is("none, but racing")) {
        t->recv = racing_recv;
    }
    if (is("none, but eager")) {
        t->rank = 1;
    }
    if (is("bad default")) {
        unix_settings[0].dfl_value = "plenty";
    }
    if (is("silent manager")) {
        manager           = uct_tcp_cm_class;
        manager.ep_send   = silent_ep_send;
        t->super.cm_class = &manager;
    }
    while (is("stuck loading")) {
        pause();
    }
}
