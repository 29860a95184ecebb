/* Address vectors. Inserting an address sends nothing, so any will do. */
#include "fixture.h"

#include <arpa/inet.h>
#include <cstring>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static sockaddr_in at_port(uint16_t port)
{
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

class address_vector : public fabric_fixture
{
  protected:
    static fi_addr_t add(fid_av *av, uint16_t port, origin at = {})
    {
        sockaddr_in address = at_port(port);
        fi_addr_t   index;

        returns(1, fi_av_insert(av, &address, 1, &index, 0, nullptr), at);
        return index;
    }

    static void holds(fid_av *av, fi_addr_t index, const std::string &expected, origin at = {})
    {
        char   address[100], text[100];
        size_t length = sizeof(address), room = sizeof(text);

        ok(fi_av_lookup(av, index, address, &length), at);
        fi_av_straddr(av, address, text, &room);
        require(text == expected, text, at);
    }

    static void lacks(fid_av *av, fi_addr_t index, origin at = {})
    {
        size_t length = 0;

        returns(-FI_EINVAL, fi_av_lookup(av, index, nullptr, &length), at);
    }

    /* Opens the vector that this test's processes share. */
    int open_named(node &n, uint64_t flags, fid_av **av)
    {
        named.name     = name.c_str();
        named.flags    = flags;
        named.map_addr = nullptr;
        return fi_av_open(n.domain, &named, av, nullptr);
    }

    const std::string name  = "test " + std::to_string(getpid());
    fi_av_attr        named = {};
};

const std::string loopback = "fi_sockaddr_in://127.0.0.1:";

TEST_F(address_vector, grows_and_reuses_the_lowest_free_index)
{
    fi_addr_t removed[] = {700, 3, 5000, 64};

    av_attr.count = 1;
    open_domain(a);
    for (unsigned i = 0; i < 1000; ++i) {
        same(i, add(a.av, i + 1));
    }

    returns(-FI_EINVAL, fi_av_remove(a.av, removed, 4, 0));
    lacks(a.av, 64);
    for (fi_addr_t expected : {3, 64, 700, 1000}) {
        same(expected, add(a.av, 2000 + expected));
    }
    holds(a.av, 64, loopback + "2064");
    holds(a.av, 999, loopback + "1000");
    lacks(a.av, 1001);
    lacks(a.av, FI_ADDR_NOTAVAIL);
}

TEST_F(address_vector, short_buffers_are_cut_and_told_the_length)
{
    sockaddr_in expected = at_port(0x1234), address = {};
    char        text[8];
    size_t      length = 4;

    av_attr.type        = FI_AV_MAP;
    av_attr.rx_ctx_bits = 4;
    open_domain(a);
    ok(fi_av_lookup(a.av, fi_rx_addr(add(a.av, 0x1234), 9, 4), &address, &length));
    same(sizeof(address), length);
    same(expected.sin_port, address.sin_port);
    same(0, address.sin_addr.s_addr);

    length = sizeof(text);
    require(fi_av_straddr(a.av, &expected, text, &length) == std::string("fi_sock"), "not cut");
    same((loopback + "4660").size() + 1, length);
}

TEST_F(address_vector, bad_address_fails_alone)
{
    sockaddr_in addresses[] = {at_port(1), {}, at_port(3)};
    fi_addr_t   indexes[3];
    int         errors[] = {-1, -1, -1};

    open_domain(a);
    returns(2, fi_av_insert(a.av, addresses, 3, indexes, FI_SYNC_ERR, errors));
    same(FI_ADDR_NOTAVAIL, indexes[1]);
    same(1, indexes[2]);
    same(0, errors[0] | errors[2]);
    same(FI_EINVAL, errors[1]);
    returns(-FI_EBADFLAGS, fi_av_insert(a.av, addresses, 1, nullptr, FI_PEEK, nullptr));
}

TEST_F(address_vector, reports_to_an_event_queue_errors_first)
{
    sockaddr_in     addresses[] = {at_port(1), {}, at_port(3)};
    fi_eq_err_entry error       = {};
    fi_eq_entry     entry;
    uint32_t        type;

    av_attr.flags = FI_EVENT;
    open_domain(a);
    returns(-FI_ENOEQ, fi_av_insert(a.av, addresses, 3, nullptr, 0, id(7)));
    ok(fi_av_bind(a.av, &a.eq->fid, 0));
    ok(fi_av_insert(a.av, addresses, 3, nullptr, 0, id(7)));

    returns(-FI_EAVAIL, fi_eq_read(a.eq, &type, &entry, sizeof(entry), 0));
    require(fi_eq_readerr(a.eq, &error, 0) > 0, "no error entry");
    same(FI_EINVAL, error.err);
    same(1, error.data);
    returns(sizeof(entry), fi_eq_read(a.eq, &type, &entry, sizeof(entry), 0));
    same(FI_AV_COMPLETE, type);
    same(2, entry.data);
    require((entry.context == id(7)) && (entry.fid == &a.av->fid), "not this call's event");
}

TEST_F(address_vector, takes_strings_and_both_families)
{
    const char *strings[] = {"fi_sockaddr://127.0.0.9:1", "fi_sockaddr_in6://[::1]:2", "127.0.0.1"};
    struct {
        sockaddr_in6 first  = {AF_INET6, htons(3), 0, IN6ADDR_LOOPBACK_INIT, 0};
        sockaddr_in  second = at_port(4);
    } mixed;

    hints->addr_format = FI_ADDR_STR;
    returns(2, fi_av_insert(open_domain(a).av, strings, 3, nullptr, 0, nullptr));
    holds(a.av, 0, "fi_sockaddr_in://127.0.0.9:1");
    holds(a.av, 1, strings[1]);

    hints->addr_format = FI_SOCKADDR;
    returns(2, fi_av_insert(open_domain(b).av, &mixed, 2, nullptr, 0, nullptr));
    holds(b.av, 0, "fi_sockaddr_in6://[::1]:3");
    holds(b.av, 1, loopback + "4");
}

TEST_F(address_vector, inserts_services_and_ranges)
{
    fi_addr_t indexes[4];

    open_domain(a);
    returns(1, fi_av_insertsvc(a.av, "localhost", "80", indexes, 0, nullptr));
    holds(a.av, indexes[0], loopback + "80");

    returns(4, fi_av_insertsym(a.av, "127.0.0.255", 2, "5000", 2, indexes, 0, nullptr));
    holds(a.av, indexes[1], "fi_sockaddr_in://127.0.0.255:5001");
    holds(a.av, indexes[2], "fi_sockaddr_in://127.0.1.0:5000");

    /* The ports run out, and a name with no number has no successor. */
    returns(1, fi_av_insertsym(a.av, "localhost", 2, "65535", 2, indexes, 0, nullptr));
    same(FI_ADDR_NOTAVAIL, indexes[1] & indexes[2] & indexes[3]);
}

TEST_F(address_vector, cannot_be_closed_under_an_endpoint)
{
    open_pair();
    returns(-FI_EBUSY, fi_close(&a.av->fid));
    transfer(a, b);
}

TEST_F(address_vector, reused_index_reaches_the_new_peer_and_names_it_as_the_source)
{
    hints->caps |= FI_SOURCE;
    open_pair();
    transfer(a, b);
    transfer(b, a);

    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    same(a.peer, insert(a, name_of(&open_node(c).ep->fid)));
    c.peer = insert(c, name_of(&a.ep->fid));
    transfer(a, c);

    for (node *from : {&b, &c}) {
        bytes data = pattern(8);

        ok(recv(a, data, 0, id(1)));
        post([&] { return fi_inject(from->ep, "12345678", 8, from->peer); });
        same((from == &c) ? a.peer : FI_ADDR_NOTAVAIL, done(a.rx_cq, id(1)).source);
    }
}

TEST_F(address_vector, reader_of_a_named_vector_sends_to_what_another_inserts)
{
    fid_av *writer;

    open_domain(a);
    close(a.av);
    returns(-FI_ENOENT, open_named(a, FI_READ, &a.av));
    ok(open_named(open_domain(c), 0, &writer));
    own(writer);
    ok(open_named(a, FI_READ, &a.av));
    own(a.av);
    a.ep = open_endpoint(a);

    bytes name = name_of(&open_node(b).ep->fid);
    add(writer, 1);
    returns(1, fi_av_insert(writer, name.data(), 1, nullptr, 0, nullptr));
    a.peer = static_cast<fi_addr_t *>(named.map_addr)[1];
    transfer(a, b);

    returns(-FI_EACCES, fi_av_insert(a.av, name.data(), 1, nullptr, 0, nullptr));
    returns(-FI_EACCES, fi_av_remove(a.av, &a.peer, 1, 0));
    ok(fi_av_remove(writer, &a.peer, 1, 0));
    lacks(a.av, a.peer);
    same(2, add(writer, 2));
}

TEST_F(address_vector, named_vector_outlives_its_killed_creator_but_not_its_last_user)
{
    fid_av *first, *second;
    int     ready[2];
    char    byte;

    ok(pipe(ready));
    pid_t creator = fork();
    if (creator == 0) {
        alarm(patience_ms / 1000);
        try {
            ok(open_named(open_domain(a), 0, &first));
            add(first, 77);
            returns(1, ::write(ready[1], "", 1));
            pause();
        } catch (...) {
        }
        _exit(1);
    }

    ::close(ready[1]);
    bool is_ready = read(ready[0], &byte, 1) == 1;
    int  result   = open_named(open_domain(a), 0, &first);
    ::close(ready[0]);
    kill(creator, SIGKILL);
    waitpid(creator, nullptr, 0);
    require(is_ready, "the creator failed");
    ok(result);

    ok(open_named(a, FI_READ, &second));
    holds(second, 0, loopback + "77");
    ok(fi_close(&first->fid));
    ok(fi_close(&second->fid));
    returns(-FI_ENOENT, open_named(a, FI_READ, &second));
}

TEST_F(address_vector, bad_attributes_are_refused)
{
    const std::string long_name(81, 'n');
    fid_av           *av;

    open_domain(a);
    for (fi_av_attr attr : {fi_av_attr{fi_av_type(3), 0, 0, 0, nullptr, nullptr, 0},
                            fi_av_attr{FI_AV_MAP, 17, 0, 0, nullptr, nullptr, 0},
                            fi_av_attr{FI_AV_MAP, 0, 0, 0, nullptr, nullptr, FI_READ},
                            fi_av_attr{FI_AV_MAP, 0, MiB + 1, 0, "big", nullptr, 0},
                            fi_av_attr{FI_AV_MAP, 0, 0, 0, long_name.c_str(), nullptr, 0}}) {
        returns(-FI_EINVAL, fi_av_open(a.domain, &attr, &av, nullptr));
    }
}

class two_names : public fabric_test
{
};

FABRIC_SUITE(two_names, FI_EP_RDM);

TEST_P(two_names, of_one_peer_both_select_its_messages)
{
    bytes message(8);

    hints->caps |= FI_DIRECTED_RECV | FI_SOURCE;
    hints->addr_format = FI_SOCKADDR_IN;
    host               = "0.0.0.0";
    open_pair();

    bytes name                                                    = name_of(&b.ep->fid);
    reinterpret_cast<sockaddr_in *>(name.data())->sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
    const fi_addr_t first = a.peer, second = insert(a, name);

    /* A message is stored and a receive is posted before the names are known to be one peer's. */
    transfer(a, b);
    ok(fi_tinject(b.ep, nullptr, 0, b.peer, 7));
    ok(fi_trecv(a.ep, nullptr, 0, nullptr, second, 7, 0, id(1)));
    stays_empty(a.rx_cq);
    a.peer = second;
    transfer(a, b);
    same(first, done(a.rx_cq, id(1)).source);

    for (fi_addr_t address : {first, second}) {
        a.peer = address;
        transfer(b, a);
    }

    a.peer = first;
    ok(fi_av_remove(a.av, &a.peer, 1, 0));
    a.peer = second;
    ok(recv(a, message, 0, id(2)));
    ok(fi_inject(b.ep, nullptr, 0, b.peer));
    same(second, done(a.rx_cq, id(2)).source);
}
