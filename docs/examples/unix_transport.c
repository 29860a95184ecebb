/* A transport over Unix sockets, as an add-on. docs/writing-a-transport.md explains it. */
#include <weft/transport.h>

typedef struct {
    int sndbuf;
} unix_config_t;

static ucs_config_field_t unix_settings[] = {{"SNDBUF", "200000",
                                              "The bytes that each connection may have in flight.",
                                              offsetof(unix_config_t, sndbuf), UCS_CONFIG_TYPE_INT},
                                             {0}};

UCS_CONFIG_DECLARE_TABLE(unix_settings, "Unix-socket transport", "UNIX_", unix_config_t)

static int unix_listen(uct_simple_socket_t *s, uct_simple_address_t *address)
{
    /* Given only a family, bind() makes up an abstract name, which leaves no file behind. */
    address->sa.sa_family = AF_UNIX;
    s->fd                 = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (s->fd < 0 || bind(s->fd, &address->sa, sizeof(sa_family_t)) || listen(s->fd, SOMAXCONN)) {
        return -1;
    }
    return getsockname(s->fd, &address->sa, &address->length);
}

static int unix_connect(uct_simple_socket_t *s, const uct_simple_address_t *address)
{
    s->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    return (s->fd < 0) ? -1 : connect(s->fd, &address->sa, address->length);
}

static int unix_open(uct_simple_socket_t *s)
{
    const unix_config_t *config = s->config;

    return setsockopt(s->fd, SOL_SOCKET, SO_SNDBUF, &config->sndbuf, sizeof(config->sndbuf));
}

static ssize_t unix_send(uct_simple_socket_t *s, const void *message, size_t length)
{
    return send(s->fd, message, length, MSG_NOSIGNAL);
}

static ssize_t unix_recv(uct_simple_socket_t *s, void *buffer, size_t room)
{
    return recv(s->fd, buffer, room, 0);
}

static uct_simple_transport_t unix_transport = {
    .super       = {.name         = "unix",
                    .dev_type     = UCT_DEVICE_TYPE_SHM,
                    .iface_config = UCS_CONFIG_GET_TABLE(unix_settings),
                    .iface_new    = uct_simple_iface_new},
    .max_message = 32768,
    .listen      = unix_listen,
    .connect     = unix_connect,
    .open        = unix_open,
    .send        = unix_send,
    .recv        = unix_recv};

UCT_ADDON("", &unix_transport.super);
