"""What a site has set up for UCX or libfabric goes on working."""
import re
import shutil

from harness import PREFIX, WEFT, Case, Host

# The client starts once the server listens. They swap their endpoints' names over eth0.
AWAIT_SERVER = "timeout 20 sh -c 'until ss -Hlt sport = 47592 | grep -q .; do sleep 0.01; done'"

PRINT_TLS = """
#include <ucp/api/ucp.h>
int main(void)
{
    ucp_config_t *config;
    if (ucp_config_read(NULL, NULL, &config) != UCS_OK) return 1;
    ucp_config_print(config, stdout, NULL, UCS_CONFIG_PRINT_CONFIG);
    return 0;
}
"""


class Files(Case):
    def write_site_file(self, text: str) -> None:
        (self.folder / "etc/ucx").mkdir(parents=True)
        (self.folder / "etc/ucx/ucx.conf").write_text(text)
        self.host.shell("mount -t overlay none -o lowerdir=$PWD/etc:/etc /etc")

    def test_the_systems_file_is_the_weakest_and_a_bad_line_there_only_warns(self) -> None:
        self.write_site_file("UCX_TLS=tcp\nnonsense\nUCX_NET_DEVICES=lo\nUCX_RNDV_THRESH=1k\n")
        (self.folder / "ucx.conf").write_text("UCX_RNDV_THRESH=2k\n")
        self.assertRegex(self.weft("info", "-c").stdout,
                         r"(?s)UCX_TLS=tcp .*/etc/ucx/ucx.conf.*DEVICES=lo .*RNDV_THRESH=2K")
        self.assertRegex(self.weft("info").stderr, "/etc/ucx/ucx.conf, line 2: .* is ignored")

    def test_a_value_there_that_only_ucx_takes_only_warns(self) -> None:
        self.write_site_file("UCX_STATS_DEST=udp:collector\nUCX_TLS=tcp\n")
        done = self.weft("info", "-pe", "-P", "intra")
        self.assertIn("transport: tcp/lo", done.stdout)
        self.assertRegex(done.stderr, r"WARN UCX_STATS_DEST.*/etc/ucx/ucx.conf.* is ignored")

        (self.folder / "ucx.conf").write_text("UCX_STATS_DEST=udp:collector\n")
        self.assertIn("is not valid; expected", self.refusal(1, "info", "-p"))

    def test_the_file_of_the_ucx_that_a_program_would_have_loaded_is_read(self) -> None:
        for folder in ("old/lib", "old/etc/ucx", "bin"):
            (self.folder / folder).mkdir(parents=True)
        (self.folder / "old/lib/libucs.so.0").touch()
        (self.folder / "old/etc/ucx/ucx.conf").write_text("UCX_TLS=udp\n")
        (self.folder / "print.c").write_text(PRINT_TLS)
        build = f"cc print.c -I{PREFIX}/include -L{PREFIX}/lib -Wl,-rpath-link,{PREFIX}/lib -lucp"
        self.host.shell(f"{build} -o bin/plain;"
                        f"{build} -o bin/new '-Wl,--enable-new-dtags,-rpath,$ORIGIN/../old/lib';"
                        f"{build} -o bin/rpath -Wl,--disable-new-dtags,-rpath,/none:$PWD/old/lib")

        self.assertIn("UCX_TLS=all", self.weft("run", "bin/plain").stdout)
        for program, env in (("new", {}), ("rpath", {}),
                             ("plain", {"LD_LIBRARY_PATH": f"{PREFIX}/lib:old/lib"})):
            self.assertIn("UCX_TLS=udp", self.weft("run", f"bin/{program}", **env).stdout)

        self.host.shell(f"cp {PREFIX}/lib/libucs.so.0 old/lib; ldconfig -iX -C cache $PWD/old/lib;"
                        "mount --bind cache /etc/ld.so.cache")
        self.assertIn("UCX_TLS=udp", self.weft("run", "bin/plain").stdout)


class Transports(Case):
    def transport(self, tls: str) -> str:
        output = self.weft("info", "-pe", "-P", "intra", UCX_TLS=tls).stdout
        return re.findall(r"transport: (\w+)/", output)[0]

    def test_shared_memory_stays_on_until_sysv_is_excluded_too(self) -> None:
        for tls in ("^posix", "^sysv", "^posix,xpmem"):
            self.assertEqual("posix", self.transport(tls), tls)
        for tls in ("^posix,sysv", "^sm", "^mm", "^p*,sy*"):
            self.assertEqual("tcp", self.transport(tls), tls)

    def test_all_that_is_absent_draws_one_line_or_none(self) -> None:
        env = {"UCX_TLS": "cuda_copy,gdr_copy,tcp", "UCX_NET_DEVICES": "mlx5_0:1,lo"}
        lines = self.weft("info", "-pwe", "-P", "intra", **env).stderr.splitlines()
        self.assertEqual(1, len(lines), lines)
        self.assertIn("UCX_TLS names 'cuda_copy', 'gdr_copy' and UCX_NET_DEVICES names 'mlx5_0:1', "
                      "which are not available", lines[0])
        self.assertEqual("", self.weft("info", "-pw", UCX_WARN_INVALID_CONFIG="n", **env).stderr)

    def test_ucxs_words_for_no_keepalive_are_taken(self) -> None:
        for word in ("inf", "auto", "1000000"):
            names = ("KEEPALIVE_INTERVAL", "TCP_KEEPIDLE", "TCP_KEEPCNT", "TCP_KEEPINTVL",
                     "TCP_USER_TIMEOUT", "TCP_SNDBUF")
            done = self.weft("info", "-pe", "-P", "intra", UCX_TLS="tcp",
                             **{f"UCX_{name}": word for name in names})
            self.assertEqual("", done.stderr)

    def test_a_family_that_is_left_out_takes_its_devices_with_it(self) -> None:
        self.make_neighbour()
        self.assertIn("eth0", self.weft("info", "-d").stdout)
        self.host.shell("ip address add fd00::1/64 dev lo; ip -6 address flush eth0")
        self.assertNotIn("eth0", self.weft("info", "-d", UCX_TCP_AF_PRIO="inet6").stdout)
        self.assertIn("expected inet, inet6", self.refusal(1, "info", UCX_TCP_AF_PRIO="ipv6"))


class Provider(Case):
    """alpha and beta have eth0, which tells no speed, and eth1, which is fast."""

    def setUp(self) -> None:
        super().setUp()
        if not shutil.which("fi_pingpong") or not (PREFIX / "lib/libfabric").exists():
            self.skipTest("this needs the provider and Debian's libfabric-bin")

        self.other = self.make_host("beta")
        self.other.shell("mount -t tmpfs tmpfs /proc/sys/kernel/random;"
                         "echo beta >/proc/sys/kernel/random/boot_id")
        self.host.shell(f"""ip link add wire up type bridge
            ip link add eth0 link wire type macvlan mode bridge
            ip link add eth0 link wire netns {self.other.pid} type macvlan mode bridge
            ip link add eth1 type veth peer name eth1 netns {self.other.pid}""")
        for number, host in enumerate((self.host, self.other), 1):
            host.shell(f"for i in 0 1; do ip address add 10.0.$i.{number}/24 dev eth$i; "
                       "ip link set eth$i up; done")
        for host in (self.host, self.other):
            host.shell("timeout 10 sh -c \"until ip link show eth1 | grep -q 'state UP'; do "
                       "sleep 0.02; done\"")

    def sent(self, host: Host) -> dict[str, int]:
        rows = re.findall(r"(eth\d):(?: *\d+ ){8} *(\d+)", host.run("cat", "/proc/net/dev").stdout)
        return {device: int(count) for device, count in rows}

    def device(self, kind: str, *options: str, **env: str) -> str:
        """The one that carries a ping-pong."""
        command = [WEFT, "run", "fi_pingpong", "-p", "weft", "-e", kind, "-S", "1024", "-I", "100",
                   *options]
        before = self.sent(self.host)
        with self.other.start(*command, **env) as server:
            self.other.shell(AWAIT_SERVER)
            client = self.host.run(*command, "10.0.0.2", **env)
            self.assertEqual(0, client.returncode, client.stderr)
            self.assertEqual(0, server.wait(30))
        return ",".join(name for name, count in self.sent(self.host).items()
                        if count - before[name] >= 100 * 1024)

    def test_the_fast_device_is_used_unless_the_endpoint_is_bound_to_another(self) -> None:
        for tls in ("tcp", "udp"):
            with self.subTest(tls):
                self.assertEqual("eth1", self.device("rdm", UCX_TLS=tls))
                self.assertEqual("eth0", self.device("rdm", "-d", "eth0", UCX_TLS=tls))
                self.assertEqual("eth0", self.device("msg", "-d", "eth0", UCX_TLS=tls))

    def test_a_link_local_address_that_every_host_has_is_no_name(self) -> None:
        for host in (self.host, self.other):
            host.shell("ip address flush eth0; ip address add 169.254.170.23/22 dev eth0")
        self.host.shell("ip address add 10.0.0.1/24 dev eth1")
        self.other.shell("ip address add 10.0.0.2/24 dev eth1")
        self.assertEqual("eth1", self.device("msg"))

    def test_every_kind_of_endpoint_keeps_to_the_port_range(self) -> None:
        for host in (self.host, self.other):
            host.drop("ct state new th dport != { 47592, 7100-7101 }")
        for kind in ("rdm", "msg", "dgram"):
            with self.subTest(kind=kind):
                self.assertNotEqual("", self.device(kind, UCX_TCP_PORT_RANGE="7100-7101"))
