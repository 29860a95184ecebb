/* Opens, drives and closes the objects of a test. */
#include "fixture.h"

#include <chrono>
#include <cstring>
#include <sched.h>

using steady = std::chrono::steady_clock;

const char *provider_name()
{
    const char *name = getenv("FABRIC_TEST_PROVIDER");

    return (name != nullptr) ? name : "weft";
}

void require(bool condition, const std::string &what, origin at)
{
    if (!condition) {
        ADD_FAILURE_AT(at.file, at.line) << what;
        /* gtest takes this exception for a failure that has been reported. */
        throw testing::AssertionException(
            {testing::TestPartResult::kFatalFailure, at.file, at.line, what.c_str()});
    }
}

static std::string describe(ssize_t result)
{
    return std::to_string(result) +
           ((result < 0) ? std::string(" (") + fi_strerror(-result) + ")" : "");
}

void returns(ssize_t expected, ssize_t result, origin at)
{
    if (result != expected) {
        require(false, "got " + describe(result) + ", not " + describe(expected), at);
    }
}

void ok(ssize_t result, origin at)
{
    returns(0, result, at);
}

void same(uint64_t expected, uint64_t actual, origin at)
{
    char text[100];

    if (actual != expected) {
        snprintf(text, sizeof(text), "got %lu (%#lx), not %lu (%#lx)", actual, actual, expected,
                 expected);
        require(false, text, at);
    }
}

void same(const bytes &expected, const bytes &actual, origin at)
{
    same(expected.size(), actual.size(), at);
    if (actual != expected) {
        size_t offset = 0;

        while (actual[offset] == expected[offset]) {
            ++offset;
        }
        require(false,
                "byte " + std::to_string(offset) + " of " + std::to_string(actual.size()) + " is " +
                    std::to_string(actual[offset]) + ", not " + std::to_string(expected[offset]),
                at);
    }
}

bytes pattern(size_t length, uint64_t seed)
{
    constexpr size_t period = 4099; /* a prime */
    bytes            result(length);
    uint8_t         *data = result.data();

    for (size_t i = 0; i < std::min(length, period); ++i) {
        seed    = seed * 6364136223846793005 + 1442695040888963407;
        data[i] = (seed >> 56) | 1;
    }
    for (size_t i = period; i < length; i += period) {
        memcpy(data + i, data, std::min(period, length - i));
    }
    return result;
}

bytes slice(const bytes &whole, size_t offset, size_t length)
{
    return bytes(whole.data() + offset, whole.data() + offset + length);
}

std::vector<iovec> split(bytes &buffer, size_t count)
{
    std::vector<iovec> pieces;

    for (size_t i = 1, start = 0; i <= count; ++i) {
        size_t end = buffer.size() * i * i / (count * count);

        pieces.push_back({buffer.data() + start, end - start});
        start = end;
    }
    return pieces;
}

pid_t spawn_self(const char *variable, const std::string &value,
                 const posix_spawn_file_actions_t *actions)
{
    const testing::TestInfo *test = testing::UnitTest::GetInstance()->current_test_info();
    std::string              filter =
        std::string("--gtest_filter=") + test->test_suite_name() + "." + test->name();
    const char *arguments[] = {"weft_fabric", "--gtest_brief=1", filter.c_str(), nullptr};
    pid_t       pid;

    setenv(variable, value.c_str(), 1);
    ok(posix_spawn(&pid, "/proc/self/exe", actions, nullptr, (char **)arguments, environ));
    unsetenv(variable);
    return pid;
}

void fabric_fixture::SetUp()
{
    unsetenv("UCX_TLS");
    unsetenv("UCX_POSIX_DIRECT_COPY");
    hints                             = fi_allocinfo();
    hints->fabric_attr->prov_name     = strdup(provider_name());
    hints->ep_attr->type              = FI_EP_RDM;
    hints->caps                       = FI_MSG | FI_TAGGED;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    cq_attr.format                    = FI_CQ_FORMAT_TAGGED;
    av_attr.type                      = FI_AV_TABLE;
}

/* An object is closed before those that it may be using. */
static int closing_rank(fid_t object)
{
    static const size_t order[] = {
        FI_CLASS_MC,      FI_CLASS_TX_CTX,  FI_CLASS_RX_CTX, FI_CLASS_EP,
        FI_CLASS_SEP,     FI_CLASS_PEP,     FI_CLASS_MR,     FI_CLASS_POLL,
        FI_CLASS_STX_CTX, FI_CLASS_SRX_CTX, FI_CLASS_CQ,     FI_CLASS_CNTR,
        FI_CLASS_AV,      FI_CLASS_DOMAIN,  FI_CLASS_EQ,     FI_CLASS_WAIT};

    return std::find(std::begin(order), std::end(order), object->fclass) - order;
}

void fabric_fixture::TearDown()
{
    while (!m_objects.empty()) {
        size_t first = 0;

        for (size_t i = 1; i < m_objects.size(); ++i) {
            first = (closing_rank(m_objects[i]) <= closing_rank(m_objects[first])) ? i : first;
        }

        size_t fclass = m_objects[first]->fclass;
        EXPECT_EQ(0, fi_close(m_objects[first])) << "closing an object of class " << fclass;
        m_objects.erase(m_objects.begin() + first);
    }
    for (fi_info *info : m_infos) {
        fi_freeinfo(info);
    }
    fi_freeinfo(hints);
}

void fabric_fixture::disown(const void *object)
{
    m_objects.erase(std::find(m_objects.begin(), m_objects.end(), object));
}

fi_info *fabric_fixture::get_info(origin at)
{
    fi_info *info;

    ok(fi_getinfo(api_version, host, port, (host || port) ? FI_SOURCE : 0, hints, &info), at);
    m_infos.push_back(info);
    return info;
}

node &fabric_fixture::open_domain(node &n)
{
    fi_eq_attr eq_attr = {};

    eq_attr.wait_obj = FI_WAIT_FD;
    n.info           = get_info();
    ok(fi_fabric(n.info->fabric_attr, &n.fabric, nullptr));
    own(n.fabric);
    ok(fi_eq_open(n.fabric, &eq_attr, &n.eq, nullptr));
    own(n.eq);
    ok(fi_domain(n.fabric, n.info, &n.domain, nullptr));
    own(n.domain);
    if (!is_connected()) {
        ok(fi_av_open(n.domain, &av_attr, &n.av, nullptr));
        own(n.av);
    }
    n.tx_cq = open_cq(n, &n.tx_cq);
    n.rx_cq = open_cq(n, &n.rx_cq);
    return n;
}

node &fabric_fixture::open_node(node &n)
{
    n.ep = open_endpoint(open_domain(n));
    return n;
}

fid_ep *fabric_fixture::open_endpoint(node &n, fi_info *info)
{
    fid_ep *ep;

    ok(fi_endpoint(n.domain, (info != nullptr) ? info : n.info, &ep, nullptr));
    own(ep);
    ok(fi_ep_bind(ep, &n.eq->fid, 0));
    if (n.av != nullptr) {
        ok(fi_ep_bind(ep, &n.av->fid, 0));
    }
    ok(fi_ep_bind(ep, &n.tx_cq->fid, tx_bind));
    ok(fi_ep_bind(ep, &n.rx_cq->fid, rx_bind));
    for (const auto &step : before_enable) {
        step(n, ep);
    }
    ok(fi_enable(ep));
    return ep;
}

void fabric_fixture::open_pair()
{
    open_node(a);
    open_domain(b);
    join_pair();
}

void fabric_fixture::join_pair()
{
    if (is_connected()) {
        listen(b);
        b.ep = connect(a, a.ep, b);
    } else {
        b.ep   = open_endpoint(b);
        a.peer = insert(a, name_of(&b.ep->fid));
        b.peer = insert(b, name_of(&a.ep->fid));
    }
}

void fabric_fixture::listen(node &server)
{
    ok(fi_passive_ep(server.fabric, server.info, &server.pep, nullptr));
    own(server.pep);
    ok(fi_pep_bind(server.pep, &server.eq->fid, 0));
    ok(fi_listen(server.pep));
}

fid_ep *fabric_fixture::accept(node &server)
{
    fid_ep *ep = open_endpoint(server, expect_event(server, FI_CONNREQ, &server.pep->fid).info);

    ok(fi_accept(ep, nullptr, 0));
    return ep;
}

fid_ep *fabric_fixture::connect(node &client, fid_ep *ep, node &server)
{
    ok(fi_connect(ep, name_of(&server.pep->fid).data(), nullptr, 0));
    fid_ep *accepted = accept(server);

    expect_event(server, FI_CONNECTED, &accepted->fid);
    expect_event(client, FI_CONNECTED, &ep->fid);
    return accepted;
}

fid_cq *fabric_fixture::open_cq(node &n, void *context)
{
    fid_cq *cq;

    ok(fi_cq_open(n.domain, &cq_attr, &cq, context));
    return own(cq);
}

fid_cntr *fabric_fixture::open_counter(node &n, void *context)
{
    fid_cntr *counter;

    ok(fi_cntr_open(n.domain, &cntr_attr, &counter, context));
    return own(counter);
}

fid_mr *fabric_fixture::open_region(node &n, bytes &memory, uint64_t key, uint64_t access)
{
    fid_mr *region;

    ok(fi_mr_reg(n.domain, memory.data(), memory.size(), access, 0, key, 0, &region, nullptr));
    return own(region);
}

void fabric_fixture::count_on(node &n, uint64_t events, fid_cntr *&counter)
{
    before_enable.push_back([this, &n, events, &counter](node &owner, fid_ep *ep) {
        if (&owner == &n) {
            counter = open_counter(n, &counter);
            ok(fi_ep_bind(ep, &counter->fid, events));
        }
    });
}

bytes fabric_fixture::name_of(fid_t object)
{
    bytes  name(128);
    size_t length = name.size();

    ok(fi_getname(object, name.data(), &length));
    name.resize(length);
    return name;
}

fi_addr_t fabric_fixture::insert(node &n, const bytes &name)
{
    const uint8_t *text = name.data();
    fi_addr_t      address;

    /* Addresses that are strings are passed as an array of pointers. */
    returns(1, fi_av_insert(n.av, (n.info->addr_format == FI_ADDR_STR) ? (void *)&text : text, 1,
                            &address, 0, nullptr));
    return address;
}

void fabric_fixture::progress()
{
    for (node *n : {&a, &b, &c}) {
        uint8_t  entry[sizeof(fi_eq_cm_entry) + 256];
        uint32_t type;

        if ((n->rx_cq != nullptr) && !n->is_paused) {
            fi_cq_read(n->tx_cq, nullptr, 0);
            fi_cq_read(n->rx_cq, nullptr, 0);
            fi_eq_read(n->eq, &type, entry, sizeof(entry), FI_PEEK);
        }
    }
}

void fabric_fixture::progress_until(const std::function<bool()> &condition, origin at)
{
    auto deadline = steady::now() + std::chrono::milliseconds(patience_ms);

    for (unsigned turn = 1; !condition(); ++turn) {
        progress();
        if ((turn % 64) == 0) {
            require(steady::now() < deadline, "timed out", at);
            sched_yield();
        }
    }
}

void fabric_fixture::settle()
{
    auto end = steady::now() + std::chrono::milliseconds(3);

    for (int turn = 0; (turn < 100) || (steady::now() < end); ++turn) {
        progress();
    }
}

void fabric_fixture::post(const std::function<ssize_t()> &call, origin at)
{
    ssize_t result;

    progress_until([&] { return (result = call()) != -FI_EAGAIN; }, at);
    ok(result, at);
}

completion fabric_fixture::next(fid_cq *cq, origin at)
{
    completion entry = {};
    ssize_t    result;

    progress_until(
        [&] { return (result = fi_cq_readfrom(cq, &entry, 1, &entry.source)) != -FI_EAGAIN; }, at);
    if (result == -FI_EAVAIL) {
        result = fi_cq_readerr(cq, &entry, 0);
        require(entry.err > 0, "an error entry has the code " + std::to_string(entry.err), at);
    }
    returns(1, result, at);
    return entry;
}

completion fabric_fixture::failed(fid_cq *cq, void *context, int err, origin at)
{
    completion entry = next(cq, at);

    returns(-err, -entry.err, at);
    same((uintptr_t)context, (uintptr_t)entry.op_context, at);
    return entry;
}

completion fabric_fixture::done(fid_cq *cq, void *context, origin at)
{
    return failed(cq, context, 0, at);
}

void fabric_fixture::drain(fid_cq *cq, size_t successes, origin at)
{
    while (successes-- > 0) {
        ok(-next(cq, at).err, at);
    }
}

void fabric_fixture::stays_empty(fid_cq *cq, origin at)
{
    completion entry;

    settle();
    returns(-FI_EAGAIN, fi_cq_read(cq, &entry, 1), at);
}

void fabric_fixture::reaches(fid_cntr *counter, uint64_t value, origin at)
{
    progress_until([&] { return fi_cntr_read(counter) >= value; }, at);
    same(value, fi_cntr_read(counter), at);
}

event fabric_fixture::next_event(node &n, origin at)
{
    alignas(fi_eq_cm_entry) uint8_t buffer[sizeof(fi_eq_cm_entry) + 256] = {};
    auto                           *entry = reinterpret_cast<fi_eq_cm_entry *>(buffer);
    fi_eq_err_entry                 error = {};
    uint32_t                        type;
    ssize_t                         length;

    progress_until(
        [&] { return (length = fi_eq_read(n.eq, &type, buffer, sizeof(buffer), 0)) != -FI_EAGAIN; },
        at);
    if (length == -FI_EAVAIL) {
        returns(sizeof(error), fi_eq_readerr(n.eq, &error, 0), at);
        auto *data = static_cast<uint8_t *>(error.err_data);
        return {0, error.err, error.fid, nullptr, bytes(data, data + error.err_data_size)};
    }

    require(length >= ssize_t(sizeof(*entry)), "fi_eq_read gave " + describe(length), at);
    if (type == FI_CONNREQ) {
        m_infos.push_back(entry->info);
    }
    return {type, 0, entry->fid, entry->info, bytes(buffer + sizeof(*entry), buffer + length)};
}

event fabric_fixture::expect_event(node &n, uint32_t type, fid_t fid, origin at)
{
    event result = next_event(n, at);

    ok(-result.err, at);
    same(type, result.type, at);
    require(result.fid == fid, "the event is another object's", at);
    return result;
}

ssize_t fabric_fixture::send(node &n, bytes &data, uint64_t flags, void *context)
{
    iovec  iov     = {data.data(), data.size()};
    fi_msg message = {&iov, nullptr, 1, n.peer, context, 0};

    return fi_sendmsg(n.ep, &message, flags);
}

ssize_t fabric_fixture::recv(node &n, bytes &data, uint64_t flags, void *context)
{
    iovec  iov     = {data.data(), data.size()};
    fi_msg message = {&iov, nullptr, 1, n.peer, context, 0};

    return fi_recvmsg(n.ep, &message, flags);
}

ssize_t fabric_fixture::write(node &n, bytes &data, uint64_t key, uint64_t flags, void *context)
{
    iovec      iov     = {data.data(), data.size()};
    fi_rma_iov target  = {0, data.size(), key};
    fi_msg_rma message = {&iov, nullptr, 1, n.peer, &target, 1, context, 0};

    return fi_writemsg(n.ep, &message, flags);
}

void fabric_fixture::transfer(node &from, node &to, size_t size, origin at)
{
    bytes sent = pattern(size, size + 1), received(size);

    ok(recv(to, received, FI_COMPLETION, &received), at);
    post([&] { return send(from, sent, FI_COMPLETION, &sent); }, at);
    same(size, done(to.rx_cq, &received, at).len, at);
    done(from.tx_cq, &sent, at);
    same(sent, received, at);
}

std::ostream &operator<<(std::ostream &stream, const fabric_route &route)
{
    return stream << ((route.type == FI_EP_RDM)   ? "rdm_"
                      : (route.type == FI_EP_MSG) ? "msg_"
                                                  : "dgram_")
                  << route.transport;
}

std::vector<fabric_route> routes(std::initializer_list<fi_ep_type> types)
{
    std::vector<fabric_route> all;

    for (fi_ep_type type : types) {
        for (const char *transport : {"sm", "tcp", "udp"}) {
            all.push_back({type, transport});
        }
    }
    return all;
}

void fabric_test::SetUp()
{
    fabric_fixture::SetUp();
    hints->ep_attr->type = GetParam().type;
    setenv("UCX_TLS", (GetParam().transport + std::string(",self")).c_str(), 1);
}
