/* Which addresses an endpoint's name has, on a host with many networks. */
#include "fixture.h"

#include <fcntl.h>
#include <sched.h>

class many_networks : public fabric_fixture
{
  protected:
    void SetUp() override
    {
        fabric_fixture::SetUp();
        m_outside = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
        if ((setns(m_outside, CLONE_NEWNET) != 0) || (unshare(CLONE_NEWNET) != 0)) {
            GTEST_SKIP() << "cannot make a network namespace: " << strerror(errno);
        }
        host = nullptr;
        setenv("UCX_NET_DEVICES", "all", 1);
    }

    void TearDown() override
    {
        fabric_fixture::TearDown();
        setenv("UCX_NET_DEVICES", "lo", 1);
        setns(m_outside, CLONE_NEWNET);
        ::close(m_outside);
    }

    /* The name, as text, with eight veths at `rail` and a slower macvlan at 172.20.30.40. */
    std::string name_with(const std::string &rail)
    {
        const std::string script =
            "PATH=$PATH:/sbin; set -e; ip link set lo up; ip link add wire up type bridge;"
            "ip link add slow up link wire type macvlan mode bridge;"
            "ip address add 172.20.30.40/24 dev slow;"
            "for n in 1 3 5 7; do ip link add eth$n type veth peer name eth$((n + 1)); done;"
            "for n in $(seq 8); do ip link set eth$n up; ip address add " +
            rail +
            "/24 dev eth$n; done;"
            "until [ $(ip -o link show type veth | grep -c 'state UP') = 8 ]; do sleep 0.02; done";
        char   text[256];
        size_t length = sizeof(text);

        ok(system(script.c_str()));
        const bytes name = name_of(&open_node(a).ep->fid);
        return fi_av_straddr(a.av, name.data(), text, &length);
    }

  private:
    int m_outside = -1;
};

TEST_F(many_networks, are_all_in_the_name)
{
    const std::string name = name_with("10.0.$n.17");

    for (int rail = 1; rail <= 8; ++rail) {
        require(name.find("10.0." + std::to_string(rail) + ".17:") != name.npos, name);
    }
    require(name.find("172.20.30.40:") != name.npos, name);
}

TEST_F(many_networks, that_do_not_all_fit_leave_room_for_the_slow_one)
{
    const std::string name = name_with("$n.$n.$n.$n");

    require(name.find("172.20.30.40:") > name.find(','), "a fast one is first: " + name);
    require(name.find("172.20.30.40:") != name.npos, name);
}
