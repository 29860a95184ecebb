/* Builds networks with iproute2 and nftables. */
#include "host.h"

#include <fcntl.h>
#include <set>
#include <sys/mount.h>
#include <sys/wait.h>

static const char own_net[] = "/proc/self/ns/net";

/* What the kernel or the installed tools cannot set up is no fault of the library. */
static void set_up(const std::string &command)
{
    if (system(("PATH=$PATH:/usr/sbin:/sbin; " + command).c_str()) != 0) {
        skip_scenario("this system cannot run: " + command);
    }
}

template <typename F> static void excursion(F &&visit)
{
    int home = open(own_net, O_RDONLY | O_CLOEXEC);

    visit();
    ASSERT_SYS(setns(home, CLONE_NEWNET));
    close(home);
}

host::host(const std::string &name) : name(name)
{
    excursion([this] {
        ASSERT_SYS(unshare(CLONE_NEWNET));
        ASSERT_SYS(m_net = open(own_net, O_RDONLY | O_CLOEXEC));
        set_up("ip link set lo up");
    });
}

void host::shell(const std::string &command) const
{
    excursion([&] {
        ASSERT_SYS(setns(m_net, CLONE_NEWNET));
        set_up(command);
    });
}

void host::plug(const std::string &device, const std::string &address, const std::string &lan) const
{
    static std::set<std::string> switches;
    const std::string            port    = name + "-" + device;
    const bool                   is_ipv6 = (address.find(':') != std::string::npos);

    if (switches.insert(lan).second) {
        set_up("ip link add " + lan + " up type bridge mcast_snooping 0");
    }
    set_up("ip link add " + port + " up master " + lan + " type veth peer name " + device +
           " netns /proc/1/fd/" + std::to_string(m_net));
    shell("ip link set " + device + " addrgenmode none && ip address add " + address + " dev " +
          device + (is_ipv6 ? " nodad" : "") + " && ip link set " + device + " up");

    /* The kernel takes up to a second to tell of a carrier, unless it is asked. */
    const std::string await =
        "until ip link show $device | grep -q 'state UP'; do sleep 0.02; done";
    shell("device=" + device + "; " + await);
    set_up("device=" + port + "; " + await + "; device=" + lan + "; " + await);
}

void host::drop(const std::string &match) const
{
    shell("nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
          "add rule inet wall in " +
          match + " drop'");
}

void host::unplug(const std::string &device) const
{
    set_up("ip link set " + name + "-" + device + " down");
}

void host::enter() const
{
    ASSERT_SYS(setns(m_net, CLONE_NEWNET));
    ASSERT_SYS(unshare(CLONE_NEWNS | CLONE_NEWUTS));
    ASSERT_SYS(sethostname(name.data(), name.size()));
    ASSERT_SYS(mount("proc", "/proc", "proc", 0, nullptr));
    ASSERT_SYS(mount("tmpfs", "/proc/sys/kernel/random", "tmpfs", 0, nullptr));
    write_file("/proc/sys/kernel/random/boot_id", name);
}
