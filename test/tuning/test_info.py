"""`weft info`, under both of its names."""
import re

from harness import PREFIX, Case


class Info(Case):
    def ucx_info(self, *arguments: str, **env: str) -> str:
        done = self.host.run(PREFIX / "bin/ucx_info", *arguments, **env)
        self.assertEqual((0, ""), (done.returncode, done.stderr))
        return done.stdout

    def test_summary_has_the_library_its_resources_and_only_the_settings_made(self) -> None:
        text = self.weft("info", UCX_RNDV_THRESH="1k").stdout
        for expected in (f"{PREFIX}/lib/libucp.so", "self/memory", "posix/memory", "tcp/lo"):
            self.assertIn(expected, text)
        self.assertEqual(["UCX_RNDV_THRESH=1K"], re.findall(r"(?m)^UCX_\S+", text))

    def test_each_option_of_ucx_info_prints_its_section(self) -> None:
        for arguments, line in [
                ("-v", r"# Library version: 1\.22\.0"), ("-b", r"#define ENABLE_MT +1"),
                ("-s", "# Host name: alpha"), ("-d", "# +Transport: posix"),
                ("-d", "# Connection manager: tcp"), ("-c", "UCX_TLS=all"),
                ("-cC", "# UCX_TLS=all"), ("-cf", "# +syntax: a time from 1ms.*"),
                ("-p -u t", "# +resource .* tcp/lo"), ("-w -u armsw -n 4 -N 2", "# UCP worker.*"),
                ("-e -u t", "# +transport: self/memory"),
                ("-e -u te -P intra", "# +transport: posix/memory")]:
            with self.subTest(arguments):
                self.assertRegex(self.ucx_info(*arguments.split()), f"(?m)^{line}$")

    def test_filters_leave_the_rest_out(self) -> None:
        self.assertEqual(["posix"], re.findall(r"Transport: (\w+)", self.ucx_info("-dt", "posix")))
        self.assertEqual("UCX_TCP_PORT_RANGE=0\n", self.ucx_info("-c", "-F", "TCP_PORT"))

    def test_all_adds_the_settings_of_add_ons_that_have_no_device(self) -> None:
        if "--with-rdma" not in self.ucx_info("-v"):
            self.skipTest("Weft was built without RDMA")
        self.host.shell("mount -t tmpfs tmpfs /dev")
        self.assertEqual("", self.ucx_info("-cF", "GID_INDEX"))
        self.assertIn("GID_INDEX=3", self.ucx_info("-caF", "GID_INDEX", UCX_IB_GID_INDEX="3"))

    def test_each_value_has_its_origin(self) -> None:
        (self.folder / "ucx.conf").write_text("UCX_TLS=sm\n\nUCX_NET_DEVICES=lo\n")
        text = self.weft("info", "-c", UCX_TLS="tcp").stdout
        for line in ("UCX_TLS=tcp +# set in the environment", "UCX_SHM_DEVICES=all +# default",
                     f"UCX_NET_DEVICES=lo +# set in {self.folder}/ucx.conf, line 3"):
            self.assertRegex(text, f"(?m)^{line}$")

    def test_the_settings_as_printed_are_a_ucx_conf(self) -> None:
        made = {"UCX_POSIX_SOCKET_DIR": "/a #1", "UCX_STATS_TRIGGER": "timer:1.5s,signal:SIGUSR2"}
        for option in ("-c", "-f"):
            (self.folder / "ucx.conf").write_text(self.weft("info", option, **made).stdout)
            text = self.ucx_info("-c")
            self.assertIn('UCX_POSIX_SOCKET_DIR="/a #1"\n', text)
            self.assertIn("UCX_STATS_TRIGGER=timer:1500ms,signal:USR2\n", text)

    def test_a_bad_command_line_is_explained(self) -> None:
        for status, arguments, message in [
                (2, "-cy", "unknown option '-y'"), (2, "--all", "unknown option '--all'"),
                (2, "--config -yc", "unknown option '-y'"), (2, "-\u00e9", r"option '-\xc3'"),
                (2, "--markdown=x", "'--markdown=x' takes no value"),
                (2, "-t", "'-t' needs a value"), (2, "tcp", "unknown argument 'tcp'"),
                (2, "-p -u tx", "-u takes the letters"), (2, "-n 0", "-n takes a whole number"),
                (1, "-t tpc", "no transport 'tpc' here; choose from: self posix")]:
            self.assertIn(message, self.refusal(status, "info", *arguments.split()))
