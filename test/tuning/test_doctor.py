"""`weft doctor` names real faults, each with a remedy, and finds none where there are none."""
import ctypes
import errno
import json
import platform
import resource
import struct
import sys
from typing import Any

from harness import WEFT, Case, Done, Host

# The machine's own MPIs are none of these tests' business.
DOCTOR = ["env", "PATH=mpi", WEFT, "doctor", "--json"]
STATUSES = {0: "ok", 1: "fault", 3: "warning"}


def refuse_direct_copy() -> None:
    """Installs a seccomp filter under which process_vm_readv fails, as in many containers."""
    call = {"x86_64": 310, "aarch64": 270, "riscv64": 270, "ppc64le": 351}[platform.machine()]
    load, jump_if_equal, answer = 0x20, 0x15, 0x06
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 1, call),
             (answer, 0, 0, 0x50000 | errno.EPERM), (answer, 0, 0, 0x7fff0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, with_filter = 22, ctypes.c_ulong(2)
    assert ctypes.CDLL(None).prctl(set_seccomp, with_filter,
                                   struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def limit(soft: int, hard: int, kind: int = resource.RLIMIT_NOFILE) -> Any:
    return lambda: resource.setrlimit(kind, (soft, hard))


class DoctorCase(Case):
    def setUp(self) -> None:
        super().setUp()
        self.hide_adapters(self.host)

    def hide_adapters(self, host: Host) -> None:
        host.shell("mount -t tmpfs tmpfs /sys/class; mount -t tmpfs tmpfs /dev")

    def read(self, status: int, done: Done) -> list[str]:
        """Gives the findings, each as a line."""
        self.assertEqual(status, done.returncode, done.stdout + done.stderr)
        report = json.loads(done.stdout)
        self.assertEqual(STATUSES[status], report["status"])
        for finding in report["findings"]:
            self.assertEqual(finding["status"] in ("warning", "fault"), bool(finding["remedy"]))
        return ["{host} {status} {check}: {detail} -> {remedy}".format(**finding)
                for finding in report["findings"]]

    def doctor(self, status: int, *arguments: str, **how: Any) -> list[str]:
        return self.read(status, self.host.run(*DOCTOR, *arguments, **how))

    def assert_found(self, findings: list[str], *patterns: str) -> None:
        for pattern in patterns:
            self.assertRegex("\n".join(findings), f"(?m)^{pattern}")


class OneHost(DoctorCase):
    def test_a_sound_host_passes(self) -> None:
        self.assert_found(self.doctor(0, UCX_STATS_DEST="stdout"), "alpha ok posix/memory",
                          "alpha ok tcp/lo", "alpha ok direct copy", "alpha ok descriptors")

    def test_the_text_has_the_cause_the_remedy_and_a_total(self) -> None:
        done = self.host.run(*DOCTOR[:-1], "--peers", "2000000000")
        self.assertEqual(1, done.returncode)
        self.assertRegex(done.stdout, r"(?s)^On alpha:\n.*\n  fault +descriptors: [^\n]*\n"
                                      r" +Remedy: .*\n1 fault, 0 warnings\n$")

    def test_direct_copy_is_refused(self) -> None:
        self.assert_found(self.doctor(3, before=refuse_direct_copy), "alpha ok posix/memory",
                          "alpha warning direct copy: .*process_vm_readv failed: Operation not "
                          "permitted.*seccomp filter -> allow process_vm_readv")

    def test_direct_copy_is_turned_off(self) -> None:
        self.assert_found(self.doctor(0, UCX_POSIX_DIRECT_COPY="n"),
                          "alpha note direct copy: .*copied twice.*UCX_POSIX_DIRECT_COPY")

    def test_the_descriptor_limit_is_low(self) -> None:
        self.assert_found(self.doctor(1, before=limit(100, 1000)),
                          "alpha fault descriptors: .*may open 100 files.* -> .*ulimit -n 1000")
        self.assert_found(self.doctor(1, before=limit(8, 8)),
                          "alpha fault descriptors: .* -> .*hard limit of 8",
                          "alpha fault tcp/lo: .*Too many open files")
        self.doctor(0, "--peers", "8", before=limit(100, 100))

    def test_a_device_or_a_setting_is_misspelt(self) -> None:
        self.assert_found(self.doctor(1, UCX_NET_DEVICES="l0"),
                          "alpha fault settings: UCX_NET_DEVICES names 'l0'.* tcp/lo")
        self.assert_found(self.doctor(1, UCX_NET_DEVICE="lo"),
                          "alpha fault settings: .*did you mean UCX_NET_DEVICES")
        self.assert_found(self.doctor(1, UCX_RNDV_THRESH='"\\\x1b\udcff'),
                          r"""alpha fault settings: UCX_RNDV_THRESH='"\\\?\?' .*not valid""")

    def test_shared_memory_cannot_be_set_up(self) -> None:
        self.assert_found(self.doctor(1, UCX_POSIX_SOCKET_DIR="/nowhere"), "alpha ok tcp/lo",
                          "alpha fault posix/memory: .*'/nowhere'.*No such file")

    def test_an_add_on_is_broken(self) -> None:
        (self.folder / "broken.so").write_text("not a library")
        self.assert_found(self.doctor(3, UCX_PLUGIN_PATH=str(self.folder)),
                          "alpha warning add-ons: .*broken.so is skipped", "alpha ok tcp/lo")

    def test_rdma_ports_as_sysfs_describes_them(self) -> None:
        def port(name: str, state: str, layer: str, gid: str) -> str:
            return (f"p=/sys/class/infiniband/{name}/ports/1; mkdir -p $p/gids $p/gid_attrs/types;"
                    f"echo '{state}' >$p/state; echo {layer} >$p/link_layer; echo {gid} >$p/gids/0;"
                    "echo 'RoCE v2' >$p/gid_attrs/types/0;")

        self.host.shell(port("good", "4: ACTIVE", "Ethernet", "::ffff:a00:1") +
                        port("bare", "4: ACTIVE", "Ethernet", "fe80::1") +
                        port("lone", "2: INIT", "InfiniBand", "fe80::2") +
                        port("dark", "1: DOWN", "InfiniBand", "fe80::3"))
        self.assert_found(
            self.doctor(3, before=limit(65536, 65536, resource.RLIMIT_MEMLOCK)),
            r"alpha ok RDMA: good:1 is active.*GID 0 is ::ffff:10\.0\.0\.1 \(RoCE v2\)",
            "alpha warning RDMA: bare:1 .*link-local.* -> .*IP address",
            "alpha warning RDMA: lone:1 .* -> start a subnet manager",
            "alpha note RDMA: dark:1 is down", "alpha warning RDMA: .*no /dev/infiniband/uverbs",
            "alpha warning locked memory: .*64K.* -> .*ulimit -l")

    def test_an_mpi_that_cannot_use_weft(self) -> None:
        tool = self.folder / "mpi/mpichversion"
        tool.parent.mkdir()
        tool.write_text("#!/bin/sh\necho 'MPICH Version: 3.4'; echo 'MPICH Device: ch3:nemesis'\n"
                        "echo 'MPICH configure: --without-ucx'")
        tool.chmod(0o755)
        self.assert_found(self.doctor(3), "alpha warning MPI: MPICH 3.4 .* -> .*ch4:ucx")


class InstalledMpis(Case):
    def test_both_would_use_weft(self) -> None:
        text = self.host.run(WEFT, "doctor", UCX_TLS="self").stdout
        if not all(tool in text for tool in ("ompi_info)", "mpichversion)")):
            self.skipTest("Debian's Open MPI and MPICH are not both installed")
        self.assertRegex(text, r"ok +MPI: Open MPI \d.* uses Weft")
        self.assertRegex(text, r"ok +MPI: MPICH \d.* uses Weft")


class TwoHosts(DoctorCase):
    """alpha is the client. Both sides must come to the same verdict."""

    def neighbour(self, has_own_kernel: bool = True) -> Host:
        server = self.make_neighbour(has_own_kernel)
        self.hide_adapters(server)
        return server

    def both(self, status: int, server: Host, timeout: str = "1", **env: str) -> list[str]:
        with server.start(*DOCTOR, "--server", **env) as process:
            assert process.stderr
            self.assertIn("Waiting for a client", process.stderr.readline())
            findings = self.doctor(status, "--timeout", timeout, "10.0.0.2", **env)
            output, errors = process.communicate(timeout=30)
            self.read(status, Done([], process.returncode, output, errors))
        return findings

    def test_every_path_works_both_ways(self) -> None:
        findings = self.both(0, self.neighbour(), timeout="10")
        self.assert_found(findings, "beta ok posix/memory: within this host",
                          "alpha ok tcp/eth0: from alpha to beta",
                          "alpha ok tcp/eth0: from beta to alpha",
                          "alpha ok lanes: from alpha to beta, .* lane 0 over tcp/eth0: ")
        self.assertNotRegex("\n".join(findings), "(/lo|memory): from")

    def test_the_lanes_of_a_job_are_shown_with_their_devices(self) -> None:
        server = self.neighbour()
        self.host.shell(f"ip link add eth1 type veth peer name eth1 netns {server.pid}")
        for number, host in enumerate((self.host, server), 1):
            host.shell(f"ip address add 10.0.1.{number}/24 dev eth1; ip link set eth1 up; "
                       "for device in eth0 eth1; do tc qdisc add dev $device root "
                       "tbf rate 700mbit burst 256k latency 20ms; done")
        for host in (self.host, server):
            host.shell("timeout 10 sh -c \"until ip link show eth1 | grep -q 'state UP'; do "
                       "sleep 0.02; done\"")
        findings = self.both(0, server, timeout="10", UCX_TLS="tcp")
        for ends in ("alpha to beta", "beta to alpha"):
            for device in ("eth0", "eth1"):
                self.assert_found(findings, f"alpha ok lanes: from {ends}, .* over tcp/{device}: ")

    def test_a_connection_that_is_cut_in_the_trial_of_lanes_is_a_fault(self) -> None:
        server = self.neighbour()
        server.shell("nft 'add table inet wall; add chain inet wall in "
                     "{ type filter hook input priority 0; }; add rule inet wall in iifname eth0 "
                     "tcp dport 7100-7109 quota over 6 mbytes reject with tcp reset'")
        self.assert_found(self.both(1, server, timeout="10", UCX_TLS="tcp", UCX_LANE_LIMIT="0",
                                    UCX_TCP_RESUME_LIMIT="0", UCX_TCP_PORT_RANGE="7100-7109"),
                          "alpha (?i:fault) lanes: from alpha to beta with every device")

    def test_a_port_is_dropped(self) -> None:
        server = self.neighbour()
        server.drop("iifname eth0 tcp dport 7100-7109")
        self.assert_found(self.both(1, server, UCX_TLS="tcp", UCX_TCP_PORT_RANGE="7100-7109"),
                          r"alpha warning tcp/eth0: from alpha to beta.*10\.0\.0\.2:7100: no answer"
                          ".*firewall.* -> set UCX_TCP_PORT_RANGE on beta",
                          "alpha fault paths: no path leads from alpha to beta",
                          "alpha ok tcp/eth0: from beta to alpha")

    def test_long_packets_are_dropped_and_shorter_ones_serve(self) -> None:
        server = self.neighbour()
        server.drop("iifname eth0 tcp dport 7100-7109 ip length gt 1400")
        self.assert_found(self.both(3, server, "10", UCX_TLS="tcp", UCX_TCP_PORT_RANGE="7100-7109"),
                          "alpha warning tcp/eth0: from alpha to beta, .* arrive, but .*MTU")

    def test_long_packets_are_dropped(self) -> None:
        server = self.neighbour()
        server.drop("iifname eth0 tcp dport 7100-7109 ip length gt 500")
        self.assert_found(self.both(1, server, UCX_TLS="tcp", UCX_TCP_PORT_RANGE="7100-7109"),
                          "alpha fault tcp/eth0: from alpha to beta, a short message arrives.*MTU")

    def test_containers_share_memory_only_through_a_socket_folder(self) -> None:
        server = self.neighbour(has_own_kernel=False)
        self.assert_found(self.both(3, server, timeout="10", UCX_TLS="sm,tcp"),
                          "alpha warning posix/memory: from alpha to beta.*UCX_POSIX_SOCKET_DIR")
        for name in ("UCX_POSIX_SOCKET_DIR", "UCX_POSIX_DIR"):
            self.assert_found(self.both(0, server, "10", UCX_TLS="sm,tcp",
                                        **{name: str(self.folder)}),
                              "alpha ok posix/memory: from alpha to beta")

    def test_the_servers_own_port_is_dropped(self) -> None:
        self.neighbour().drop("tcp dport 13338")
        self.assert_found(self.doctor(1, "--timeout", "1", "10.0.0.2", UCX_TLS="self"),
                          "alpha fault meeting: .*port 13338.*firewall", "alpha ok settings")

    def test_the_server_is_not_a_doctor_or_breaks_off(self) -> None:
        serve = ("import socket, sys; server = socket.create_server(('127.0.0.1', 99));"
                 "print(flush=True); client = server.accept()[0];"
                 "client.sendall(bytes.fromhex(sys.argv[1])); client.shutdown(socket.SHUT_WR);"
                 "client.makefile('rb').read()")
        hello = b"weft doctor 1\n"
        for answer, cause in [(b"SSH-2.0-OpenSSH\r\n", "is not this version"), (hello, "has ended"),
                              (hello + b"\xff" * 4, "not valid"),
                              (hello + b"\2\0\0\0{}", "not valid")]:
            with self.host.start(sys.executable, "-c", serve, answer.hex()) as server:
                assert server.stdout
                server.stdout.readline()
                self.assert_found(self.doctor(1, "-p", "99", "127.0.0.1", UCX_TLS="self"),
                                  f"alpha fault meeting: .*{cause}")
