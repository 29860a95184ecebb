/* Whom an endpoint answers, and what it costs in descriptors. */
#include "fixture.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

/* A socket of the test's own, on loopback. */
class tcp_socket
{
  public:
    explicit tcp_socket(int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) : fd(fd)
    {
        require(fd >= 0, strerror(errno));
    }

    tcp_socket(const tcp_socket &) = delete;

    ~tcp_socket()
    {
        ::close(fd);
    }

    static sockaddr_in address_of(uint16_t port)
    {
        return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    }

    uint16_t listen() const
    {
        sockaddr_in address = address_of(0);
        socklen_t   size    = sizeof(address);

        ok(bind(fd, (sockaddr *)&address, size));
        ok(::listen(fd, 1));
        ok(getsockname(fd, (sockaddr *)&address, &size));
        return ntohs(address.sin_port);
    }

    void connect(uint16_t port, const bytes &message = {}) const
    {
        const sockaddr_in address = address_of(port);

        ok(::connect(fd, (const sockaddr *)&address, sizeof(address)));
        send(message);
    }

    void send(const bytes &message) const
    {
        returns(message.size(), ::send(fd, message.data(), message.size(), MSG_NOSIGNAL));
    }

    bool is_readable(int timeout_ms = 0) const
    {
        pollfd event = {fd, POLLIN, 0};

        return poll(&event, 1, timeout_ms) == 1;
    }

    /* A connection manager writes each of its short messages whole. */
    bytes receive() const
    {
        bytes message(4 * KiB);

        require(is_readable(patience_ms), "nothing came");
        message.resize(std::max<ssize_t>(recv(fd, message.data(), message.size(), 0), 0));
        return message;
    }

    const int fd;
};

static size_t count_descriptors()
{
    DIR   *folder = opendir("/proc/self/fd");
    size_t count  = 0;

    while (readdir(folder) != nullptr) {
        ++count;
    }
    closedir(folder);
    return count;
}

/* Offsets in a name of the provider's own format, and the size of a manager's denial. */
constexpr size_t name_port = 2, name_identity = 4, identity_size = 16, denial_size = 14;

class access_fixture : public fabric_test
{
  protected:
    void SetUp() override
    {
        fabric_test::SetUp();
        hints->caps |= FI_RMA;
    }

    template <typename Attr> static void set_key(Attr *attr, const bytes &secret)
    {
        free(attr->auth_key);
        attr->auth_key      = secret.empty() ? nullptr : (uint8_t *)malloc(secret.size());
        attr->auth_key_size = secret.size();
        std::copy(secret.begin(), secret.end(), attr->auth_key);
    }

    node &with_keys(node &n, const bytes &of_domain, const bytes &of_endpoint = {})
    {
        set_key(hints->domain_attr, of_domain);
        set_key(hints->ep_attr, of_endpoint);
        return open_domain(n);
    }

    /* Returns the name at which `b` can be reached. */
    bytes serve()
    {
        if (is_connected()) {
            listen(b);
            return name_of(&b.pep->fid);
        }
        b.ep = open_endpoint(b);
        return name_of(&b.ep->fid);
    }

    static uint16_t port_of(const bytes &name)
    {
        return (name.size() == sizeof(sockaddr_in))
                   ? ((name[name_port] << 8) | name[name_port + 1])
                   : (name[name_port] | (name[name_port + 1] << 8));
    }

    static bytes socket_name(uint16_t port)
    {
        const sockaddr_in address = tcp_socket::address_of(port);

        return {(const uint8_t *)&address, (const uint8_t *)(&address + 1)};
    }

    void approach(node &n, const bytes &name)
    {
        n.ep = open_endpoint(n);
        if (is_connected()) {
            ok(fi_connect(n.ep, name.data(), m_message.data(), m_message.size()));
        } else {
            n.peer = insert(n, name);
            post([&] { return send(n, m_message, FI_COMPLETION, id(1)); });
        }
    }

    void expect_denial(node &n, origin at = {})
    {
        if (is_connected()) {
            same(FI_EACCES, next_event(n, at).err, at);
        } else {
            failed(n.tx_cq, id(1), FI_EACCES, at);
        }
    }

    void is_denied(node &n, const bytes &name, origin at = {})
    {
        approach(n, name);
        expect_denial(n, at);
    }

    /* What `a` first says to whoever listens where `name` is made to lead. `answer` gives the
     * reply. */
    bytes overhear(bytes name, const std::function<bytes(const bytes &)> &answer)
    {
        tcp_socket     impostor;
        const uint16_t port = impostor.listen();

        if (name.size() == sizeof(sockaddr_in)) {
            name = socket_name(port);
        } else {
            name[name_port]     = port & 255;
            name[name_port + 1] = port >> 8;
        }
        approach(a, name);
        progress_until([&] { return impostor.is_readable(); });

        tcp_socket  client(::accept(impostor.fd, nullptr, nullptr));
        const bytes request = client.receive();

        client.send(answer(request));
        expect_denial(a);
        return request;
    }

    static bool shows(const bytes &message, const bytes &secret)
    {
        return memmem(message.data(), message.size(), secret.data(), sizeof(uint64_t)) != nullptr;
    }

    const bytes one = pattern(256, 1), other = pattern(16, 2);
    bytes       m_message = pattern(32, 3);
};

/* Names that have an identity. */

class full_name : public access_fixture
{
  protected:
    void SetUp() override
    {
        access_fixture::SetUp();
        host = nullptr;
    }
};

FABRIC_SUITE(full_name, FI_EP_RDM);

TEST_P(full_name, a_port_or_a_wrong_identity_reaches_no_receive)
{
    bytes received(64);

    open_pair();
    bytes name = name_of(&b.ep->fid);
    ok(fi_recv(b.ep, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, id(2)));

    host = "127.0.0.1";
    is_denied(open_domain(c), socket_name(port_of(name)));
    name[name_identity + identity_size - 1] ^= 1;
    is_denied(a, name);
    stays_empty(b.rx_cq);
}

TEST_P(full_name, is_of_no_use_without_the_auth_key)
{
    with_keys(b, one);
    a.ep = open_endpoint(with_keys(a, one));
    join_pair();
    transfer(a, b);
    transfer(b, a);

    is_denied(with_keys(c, {}), name_of(&b.ep->fid));
    set_key(c.info->ep_attr, other);
    is_denied(c, name_of(&b.ep->fid));
}

/* Authorization keys. */

using auth_key = access_fixture;

FABRIC_SUITE(auth_key, FI_EP_RDM, FI_EP_MSG);

TEST_P(auth_key, of_a_domain_is_the_default_of_its_endpoints_and_regions)
{
    bytes memory(m_message.size());

    a.ep = open_endpoint(with_keys(a, {}, one));
    open_region(with_keys(b, one), memory, key);
    join_pair();
    transfer(a, b);
    transfer(b, a, MiB);
    post([&] { return write(a, m_message, key, FI_COMPLETION, id(1)); });
    done(a.tx_cq, id(1));
    same(m_message, memory);
}

TEST_P(auth_key, keeps_out_a_peer_with_another_or_with_none)
{
    bytes almost = one;

    almost.back() ^= 1;
    with_keys(b, one);
    const bytes name = serve();

    is_denied(with_keys(a, almost), name);
    is_denied(with_keys(c, {}), name);
    set_key(c.info->ep_attr, slice(one, 0, one.size() - 1));
    is_denied(c, name);
}

TEST_P(auth_key, keeps_its_endpoint_from_a_peer_that_has_none)
{
    with_keys(b, {});
    is_denied(with_keys(a, one), serve());
}

TEST_P(auth_key, of_an_endpoint_gives_no_access_to_regions_that_have_another)
{
    bytes memory(m_message.size());

    a.ep = open_endpoint(with_keys(a, other));
    open_region(with_keys(b, one, other), memory, key);
    join_pair();
    transfer(a, b);
    post([&] { return write(a, m_message, key, FI_COMPLETION, id(1)); });
    failed(a.tx_cq, id(1), FI_ENOKEY);
    same(bytes(memory.size()), memory);
}

/* The rest is about one kind of endpoint or of socket. */

#define ACCESS_SUITE(_suite, ...)                                                                 \
    INSTANTIATE_TEST_SUITE_P(, _suite, testing::ValuesIn(std::vector<fabric_route>{__VA_ARGS__}), \
                             testing::PrintToStringParamName())

using key_rules = access_fixture;

ACCESS_SUITE(key_rules, {FI_EP_MSG, "tcp"});

TEST_P(key_rules, a_result_has_the_keys_of_the_hints_and_no_others)
{
    same(0, get_info()->ep_attr->auth_key_size + get_info()->domain_attr->auth_key_size);
    const fi_info *info = with_keys(a, one, other).info;

    same(one, {info->domain_attr->auth_key,
               info->domain_attr->auth_key + info->domain_attr->auth_key_size});
    same(other, {info->ep_attr->auth_key, info->ep_attr->auth_key + info->ep_attr->auth_key_size});
}

TEST_P(key_rules, what_is_not_supported_is_refused)
{
    fi_info   *info;
    fid_ep    *ep;
    fid_mr    *region;
    bytes      secret = other;
    fi_mr_attr attr   = {};

    with_keys(a, one);
    attr.auth_key      = secret.data();
    attr.auth_key_size = secret.size();
    returns(-FI_EINVAL, fi_mr_regattr(a.domain, &attr, 0, &region));
    secret             = one;
    attr.auth_key      = secret.data();
    attr.auth_key_size = secret.size();
    ok(fi_mr_regattr(a.domain, &attr, 0, &region));
    own(region);

    a.info->ep_attr->auth_key_size = 8; /* with no key */
    returns(-FI_EINVAL, fi_endpoint(a.domain, a.info, &ep, nullptr));

    set_key(hints->domain_attr, {});
    for (size_t size : {one.size() + 1, SIZE_MAX /* FI_AV_AUTH_KEY */}) {
        hints->domain_attr->auth_key_size = size;
        returns(-FI_ENODATA, fi_getinfo(api_version, host, port, FI_SOURCE, hints, &info));
    }

    hints->caps              = FI_MSG;
    hints->ep_attr->type     = FI_EP_DGRAM;
    hints->ep_attr->protocol = FI_PROTO_UDP;
    set_key(hints->domain_attr, one);
    returns(-FI_ENODATA, fi_getinfo(api_version, host, port, FI_SOURCE, hints, &info));
    set_key(hints->domain_attr, {});
    returns(-FI_EINVAL, fi_endpoint(a.domain, get_info(), &ep, nullptr));
}

TEST_P(key_rules, a_request_that_came_without_the_domains_key_is_not_taken)
{
    fid_ep *ep;

    with_keys(b, one);
    set_key(b.info->domain_attr, {});
    approach(with_keys(a, {}), serve());
    returns(-FI_EACCES,
            fi_endpoint(b.domain, expect_event(b, FI_CONNREQ, &b.pep->fid).info, &ep, nullptr));
}

using wrong_listener = access_fixture;

ACCESS_SUITE(wrong_listener, {FI_EP_RDM, "tcp"}, {FI_EP_MSG, "tcp"});

/* The client's own request, as an acceptance. */
static bytes reflect(bytes request)
{
    request.at(5) = 2;
    return request;
}

TEST_P(wrong_listener, hears_neither_the_key_nor_the_connection_data)
{
    with_keys(a, one);
    const bytes request = overhear(socket_name(0), reflect);

    require(!shows(request, one) && !shows(request, m_message), "the request is in the clear");
}

using lookup = full_name;

ACCESS_SUITE(lookup, {FI_EP_RDM, "tcp"});

TEST_P(lookup, neither_a_look_up_nor_its_repetition_shows_an_identity)
{
    open_pair();
    const bytes name     = name_of(&b.ep->fid);
    const bytes identity = slice(name, name_identity, identity_size);
    bytes       request  = overhear(name, reflect);
    tcp_socket  repeater, guesser;

    require(!shows(request, identity), "the request shows the server");
    require(!shows(request, slice(name_of(&a.ep->fid), name_identity, identity_size)),
            "the request shows the client");

    repeater.connect(port_of(name), request);
    const bytes reply = repeater.receive();
    require((reply.size() > denial_size) && !shows(reply, identity), "the reply is in the clear");

    /* A reply is good for its own request alone. */
    overhear(name, [&](const bytes &) { return reply; });

    request.back() ^= 1;
    guesser.connect(port_of(name), request);
    same(denial_size, guesser.receive().size());
}

TEST_P(lookup, a_client_that_was_too_slow_for_a_crowded_listener_asks_again)
{
    std::list<tcp_socket> crowd;
    bytes                 received(m_message.size());

    open_pair();
    ok(fi_recv(b.ep, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, id(2)));
    ok(send(a, m_message, FI_COMPLETION, id(1)));
    usleep(1200000);
    for (int i = 0; i < 140; ++i) {
        crowd.emplace_back().connect(port_of(name_of(&b.ep->fid)));
    }
    usleep(100000);
    done(a.tx_cq, id(1));
    done(b.rx_cq, id(2));
}

/* Descriptors. */

/* Floods a port with connections, under a low limit, and returns how many the provider has taken.
 * The test's own ends are kept above that limit. */
static size_t descriptors_under_flood(uint16_t port, const bytes &message, size_t limit)
{
    std::list<tcp_socket> flood;
    rlimit                usual;

    while (flood.size() < limit) {
        flood.emplace_back(fcntl(tcp_socket().fd, F_DUPFD_CLOEXEC, limit));
    }

    const size_t before = count_descriptors();
    ok(getrlimit(RLIMIT_NOFILE, &usual));
    const rlimit low = {limit, usual.rlim_max};
    ok(setrlimit(RLIMIT_NOFILE, &low));
    for (const tcp_socket &client : flood) {
        client.connect(port, message);
    }
    usleep(100000);

    /* With the usual limit back, the listener takes more. */
    const size_t taken = count_descriptors() - before;
    ok(setrlimit(RLIMIT_NOFILE, &usual));
    return taken;
}

using flood = access_fixture;

ACCESS_SUITE(flood, {FI_EP_RDM, "tcp"}, {FI_EP_MSG, "tcp"});

TEST_P(flood, of_silent_connections_takes_a_quarter_of_the_descriptors)
{
    open_domain(b);
    EXPECT_LE(descriptors_under_flood(port_of(serve()), {}, 256), 256 / 4);
}

TEST_P(flood, of_requests_takes_half_at_most_and_a_later_client_is_served)
{
    const auto deny = [](const bytes &request) {
        return bytes{'W', 'F', 'C', 'M', request.at(4), 2, 6, 0, request.at(8), 0, 0, 0, 4, 0};
    };

    open_domain(a);
    open_domain(b);
    const bytes name = serve(), request = overhear(name, deny);

    EXPECT_LE(descriptors_under_flood(port_of(name), request, 256), 256 / 2);
    approach(a, name);
    if (is_connected()) {
        for (int i = 0; i <= 256; ++i) {
            ok(fi_reject(b.pep, expect_event(b, FI_CONNREQ, &b.pep->fid).info->handle, nullptr, 0));
        }
        same(FI_ECONNREFUSED, next_event(a).err);
    } else {
        done(a.tx_cq, id(1));
    }
}

/* Every transport is allowed, as it is by default. */
class by_default : public access_fixture
{
  protected:
    void SetUp() override
    {
        access_fixture::SetUp();
        unsetenv("UCX_TLS");
        cq_attr.wait_obj = FI_WAIT_FD;
    }

    node &open_with_one_transport(node &n)
    {
        setenv("UCX_TLS", GetParam().transport, 1);
        open_domain(n);
        return n;
    }
};

FABRIC_SUITE(by_default, FI_EP_RDM, FI_EP_MSG);

TEST_P(by_default, an_endpoint_reaches_a_peer_that_has_one_transport)
{
    open_node(a);
    open_with_one_transport(b);
    join_pair();
    transfer(a, b, MiB);
    transfer(b, a);
}

TEST_P(by_default, an_endpoint_is_reached_by_a_peer_that_has_one_transport)
{
    a.ep = open_endpoint(open_with_one_transport(a));
    unsetenv("UCX_TLS");
    open_domain(b);
    join_pair();
    transfer(a, b, MiB);
    transfer(b, a);
}

using many_endpoints = by_default;

ACCESS_SUITE(many_endpoints, {FI_EP_RDM, "sm"}, {FI_EP_RDM, "tcp"});

TEST_P(many_endpoints, take_four_descriptors_each_and_each_wakes_their_domain)
{
    constexpr size_t       count = 20;
    std::vector<fid_ep *>  endpoints;
    std::vector<fi_addr_t> peers;
    uint64_t               received;

    open_domain(b);
    a.ep = open_endpoint(open_with_one_transport(a));

    const size_t before = count_descriptors();
    while (endpoints.size() < count) {
        endpoints.push_back(open_endpoint(b));
        peers.push_back(insert(a, name_of(&endpoints.back()->fid)));
    }
    EXPECT_LE(count_descriptors() - before, 4 * count);

    for (size_t i = 0; i < count; ++i) {
        b.ep   = endpoints[i];
        a.peer = peers[i];
        transfer(a, b);
    }
    progress_until([&] { return count_descriptors() - before <= (4 + 2) * count; }); /* both ends */

    for (uint64_t i = 0; i < count; ++i) {
        fid_t  queue = &b.rx_cq->fid;
        pollfd event = {-1, POLLIN, 0};

        ok(fi_control(queue, FI_GETWAIT, &event.fd));
        ok(fi_recv(endpoints[i], &received, sizeof(received), nullptr, FI_ADDR_UNSPEC, id(2)));
        progress_until(
            [&] { return (fi_trywait(b.fabric, &queue, 1) == 0) && (poll(&event, 1, 0) == 0); });
        ok(fi_inject(a.ep, &i, sizeof(i), peers[i]));
        returns(1, poll(&event, 1, patience_ms));
        done(b.rx_cq, id(2));
        same(i, received);
    }
}
