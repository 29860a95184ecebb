"""Each setting changes behaviour, is checked when read, and is on the reference page."""
import re

from harness import SOURCE, Case

# Settings that take a network, an adapter or a program of their own to show: the test that does.
SHOWN_ELSEWHERE = {
    "tuning/test_stats.py": {
        "STATS_DEST": "a_file_stays_put", "STATS_TRIGGER": "a_timer_reports"},
    "tuning/test_doctor.py": {
        **dict.fromkeys(["POSIX_SOCKET_DIR", "POSIX_DIR"], "containers_share_memory_only_through")},
    "tuning/test_sites.py": {"WARN_INVALID_CONFIG": "all_that_is_absent_draws_one_line"},
    "net/test_sites.cc": {
        "CM_USE_ALL_DEVICES": "keeps_to_the_dialled_adapter_if_asked",
        "TCP_AF_PRIO": "the_address_family_that_is_put_first",
        "TCP_KEEPALIVE_INTERVAL": "the_common_interval_only_brings_probes_forward",
        "TCP_USER_TIMEOUT": "dead_after_the_user_timeout",
        **dict.fromkeys(["TCP_KEEPIDLE", "TCP_KEEPCNT", "TCP_KEEPINTVL", "TCP_SNDBUF",
                         "TCP_RCVBUF"], "settings_reach_the_socket")},
    "net/test_delivery.cc": {
        "UNEXPECTED_LIMIT": "within_a_chosen_limit", "ENVELOPE_LIMIT": "past_the_cap_on_envelopes"},
    "net/test_lanes.cc": {
        "LANE_LIMIT": "a_worker_at_its_cap",
        **dict.fromkeys(["MAX_RNDV_RAILS", "MAX_RMA_RAILS"], "keeps_to_its_number_of_rails")},
    "net/test_settings.cc": {
        "SOCKADDR_TLS_PRIORITY": "the_chosen_manager_meets",
        "TCP_PORT_RANGE": "a_dropped_port_is_named",
        "TCP_CONNECT_TIMEOUT": "a_dropped_port_is_named",
        "TCP_SILENCE_TIMEOUT": "a_silent_host_is_dead",
        "TCP_DRAIN_TIMEOUT": "a_close_gives_up",
        "TCP_CM_FAILURE": "a_manager_logs_a_failure"},
    "net/test_resume.cc": {
        "TCP_RESUME_LIMIT": "a_limit_of_zero_on_one_side_turns_it_off"},
    "net/test_udp.cc": {
        "UDP_PORT_RANGE": "a_peer_that_restarts_on_its_port",
        "UDP_WINDOW": "stores_as_much_as_the_window",
        "UDP_OFFLOAD": "runs_are_sent_only_with_offload",
        **dict.fromkeys(["UDP_CONNECT_TIMEOUT", "UDP_KEEPALIVE_INTERVAL", "UDP_SILENCE_TIMEOUT",
                         "UDP_DRAIN_TIMEOUT"], "each_timeout_is_as_long_as_its_setting")},
    "gtest/ucp/test_wakeup.cc": {"KEEPALIVE_INTERVAL": "a_sleep_ends_at_the_keepalive_interval"},
    "gtest/ucp/test_am.cc": {
        "AM_ASSEMBLY_LIMIT": "a_message_too_long_to_put_together_fails_alone"},
    "gtest/uct/test_tcp_cm.cc": {
        "TCP_CM_REUSEADDR": "a_restarted_server_listens_at_once",
        "TCP_CM_CONNECT_TIMEOUT": "dropped_packets_end_at_the_deadline"},
    "gtest/uct/test_ip_cm.cc": {
        "TCP_CM_SILENCE_TIMEOUT": "a_host_that_falls_silent",
        "UDP_CM_SILENCE_TIMEOUT": "a_host_that_falls_silent",
        "UDP_CM_REUSEADDR": "a_new_server_shares_it",
        "UDP_CM_CONNECT_TIMEOUT": "a_silent_server_is_given_up",
        "UDP_CM_FAILURE": "a_client_that_came_too_early"},
    "gtest/uct/test_rdmacm.cc": {
        "RDMA_CM_FAILURE": "nothing_listens_at_the_level_asked_for",
        "RDMA_CM_CONNECT_TIMEOUT": "a_slow_server_is_waited_for_with_one_warning",
        "RDMA_CM_REUSEADDR": "two_clients_only_if_allowed"},
    "gtest/ucp/test_rdma.cc": {
        "RC_VERBS_GID_INDEX": "a_gid_index_that_is_empty",
        "RC_VERBS_PKEY": "a_partition_that_the_port_is_not_in",
        "RC_VERBS_RETRY_COUNT": "fails_after_the_retries",
        "RC_VERBS_ZCOPY_THRESH": "a_threshold_of_inf_registers_nothing",
        "RC_VERBS_CONNECT_TIMEOUT": "a_path_that_only_a_socket_can_take",
        "RC_VERBS_DRAIN_TIMEOUT": "a_close_gives_up_on_a_full_peer",
        **dict.fromkeys(["RC_VERBS_SL", "RC_VERBS_TRAFFIC_CLASS", "RC_VERBS_TX_QUEUE_LEN",
                         "RC_VERBS_RX_QUEUE_LEN", "RC_VERBS_TX_MIN_INLINE", "RC_VERBS_PORT_RANGE",
                         "RC_VERBS_MAX_RD_ATOMIC"], "settings_reach_the_queue_pair")},
}

# What two workers of one process print, as they connect, with the value and not without it; and
# what else has to be set for that.
SHOWN_HERE = {
    "TLS": ("tcp", "transport: tcp/lo", {}),
    "NET_DEVICES": ("^lo", r"\A(?s:(?!.*tcp/lo))", {}),
    "SHM_DEVICES": ("^memory", r"transport: \w+/lo", {}),
    "RNDV_THRESH": ("intra:1k,inter:2k", "rendezvous: from 1024 bytes", {}),
    "POSIX_DIRECT_COPY": ("n", "rendezvous: .*over the link", {}),
    "PROTO_INFO": ("y", r"peer alpha:\d+ over tcp/lo: one frame to \d+ bytes, eager to 262144, .*; "
                        "not posix: UCX_TLS leaves it out", {"UCX_TLS": "tcp"}),
    "LOG_LEVEL": ("info", "INFO connected to", {}),
    "LOG_FILE": ("stdout", r"(?s)WARN UCX_OOPS.*\nerrors:", {"UCX_OOPS": "1"}),
    "WARN_UNUSED_ENV_VARS": ("n", r"errors:\Z", {"UCX_OOPS": "1"}),
}

# What job scripts that were written for UCX commonly hold.
OLD_SCRIPT = """TLS=sm,self,tcp NET_DEVICES=all SHM_DEVICES=all RNDV_THRESH=intra:8k,inter:64k
    SOCKADDR_TLS_PRIORITY=rdmacm,tcp,sockcm RNDV_SCHEME=get_zcopy ZCOPY_THRESH=16k BCOPY_THRESH=auto
    RNDV_FRAG_SIZE=host:512K,cuda:4M MAX_RNDV_RAILS=2 MAX_EAGER_RAILS=1 PROTO_ENABLE=y
    UNIFIED_MODE=y LOG_LEVEL=warn LOG_FILE= PROTO_INFO=auto WARN_UNUSED_ENV_VARS=y
    HANDLE_ERRORS=bt,freeze ERROR_SIGNALS= MEMTYPE_CACHE=n MEM_EVENTS=n MEM_MMAP_HOOK_MODE=none
    RCACHE_ENABLE=try RCACHE_MAX_REGIONS=inf POSIX_USE_PROC_LINK=n TCP_PORT_RANGE=40000-40100
    TCP_CM_REUSEADDR=y TCP_TX_SEG_SIZE=8K TCP_RX_SEG_SIZE=64K TCP_SNDBUF=auto TCP_RCVBUF=4m
    KEEPALIVE_INTERVAL=20s
    IB_GID_INDEX=3 IB_SL=auto IB_TRAFFIC_CLASS=106 IB_PCI_RELAXED_ORDERING=on IB_GPU_DIRECT_RDMA=try
    RC_TIMEOUT=1s UD_TIMEOUT=30s DC_MLX5_NUM_DCI=16 RC_MLX5_TM_ENABLE=n CUDA_IPC_CACHE=n"""


class Settings(Case):
    def names(self) -> list[str]:
        return re.findall(r"(?m)^UCX_(\w+)=", self.weft("info", "-ca").stdout)

    def connect(self, **env: str) -> str:
        done = self.weft("info", "-pe", "-P", "intra", **env)
        return f"{done.stdout}\nerrors:{done.stderr}"

    def test_there_are_fewer_than_72(self) -> None:
        self.assertLess(len(self.names()) + len(["CONFIG_DIR", "PLUGIN_PATH"]), 72)

    def test_the_reference_page_is_current(self) -> None:
        if "--with-rdma" not in self.weft("info", "-v").stdout:
            self.skipTest("Weft was built without RDMA")
        self.assertEqual((SOURCE / "docs/settings.md").read_text(),
                         self.weft("info", "--markdown", UCX_TLS="tcp").stdout,
                         "run: weft info --markdown >docs/settings.md")

    def test_each_has_a_test_of_its_effect(self) -> None:
        shown = set(SHOWN_HERE).union(*SHOWN_ELSEWHERE.values())
        self.assertEqual([], [name for name in self.names() if name not in shown])
        for file, tests in SHOWN_ELSEWHERE.items():
            text = (SOURCE / "test" / file).read_text()
            for name, test in tests.items():
                # A test may use a shorter name that the setting also answers to.
                stem = re.sub("^(RC_VERBS|RDMA_CM)_", "", name)
                self.assertTrue(test in text and stem in text, f"{file} does not show {name}")

    def test_these_change_how_two_workers_connect(self) -> None:
        for name, (value, effect, others) in SHOWN_HERE.items():
            with self.subTest(name):
                self.assertNotRegex(self.connect(**others), effect)
                self.assertRegex(self.connect(**others, **{f"UCX_{name}": value}), effect)

    def test_the_config_folder_is_read(self) -> None:
        (self.folder / "site").mkdir()
        (self.folder / "site/ucx.conf").write_text("UCX_TLS=tcp\n")
        self.assertIn("transport: tcp/lo", self.connect(UCX_CONFIG_DIR="site"))

    def test_a_file_cannot_choose_code_to_load(self) -> None:
        (self.folder / "ucx.conf").write_text("UCX_PLUGIN_PATH=.\n")
        self.assertIn("line 1) has no effect in a file", self.weft("info").stderr)

    def test_a_value_out_of_range_is_refused_with_the_range(self) -> None:
        for name, value, expected in [
                ("RNDV_THRESH", "-5", "a size"), ("ENVELOPE_LIMIT", "0", "from 1 to 4194304"),
                ("ENVELOPE_LIMIT", "4194305", "from 1 to 4194304"),
                ("TCP_PORT_RANGE", "1-65536", "from 0 to 65535"),
                ("TCP_SILENCE_TIMEOUT", "0", "from 1ms"), ("TCP_DRAIN_TIMEOUT", "10001m", "10000m"),
                ("STATS_DEST", "udp:host", "file:PATH"), ("STATS_DEST", "file:", "file:PATH"),
                ("STATS_TRIGGER", "timer:1us", "10ms or more"),
                ("STATS_TRIGGER", "signal:KILL", "USR1")]:
            self.assertRegex(self.refusal(1, "info", **{f"UCX_{name}": value}),
                             f"UCX_{name}='{value}' .set in the environment. is not .*{expected}")
        self.weft("info", UCX_ENVELOPE_LIMIT="1", UCX_TCP_PORT_RANGE="0-65535",
                  UCX_TCP_SILENCE_TIMEOUT="1ms", UCX_TCP_DRAIN_TIMEOUT="10000m")

    def test_no_number_may_be_negative_or_absurd(self) -> None:
        names = re.findall(r"syntax: a (?:whole number|size|time|port).*\n(?:#.*\n)*UCX_(\w+)=",
                           self.weft("info", "-fa").stdout)
        self.assertGreater(len(names), 25)
        for name in names:
            for value in ("-5", "9" * 20):
                self.assertIn(f"UCX_{name}='{value}'",
                              self.refusal(1, "info", "-ca", **{f"UCX_{name}": value}))

    def test_a_slip_in_any_name_draws_one_warning_with_that_name(self) -> None:
        names = [name for name in self.names() if len(name) > 3]
        slips = {f"UCX_{name[:-2]}{name[-1]}": "1" for name in names}
        warnings = self.weft("info", "-ca", **slips).stderr.splitlines()
        self.assertEqual([f"did you mean UCX_{name}?" for name in names],
                         [line.split("; ")[-1] for line in warnings])

    def test_an_old_job_script_draws_at_most_one_line(self) -> None:
        env = dict(f"UCX_{word}".split("=") for word in OLD_SCRIPT.split())
        self.assertEqual("", self.weft("info", "-pwe", "-P", "intra", **env).stderr)
        lines = self.weft("info", **{**env, "UCX_LOG_LEVEL": "info"}).stderr
        self.assertEqual(1, len(re.findall("no effect.*UCX_DC_MLX5_NUM_DCI", lines)), lines)
        self.assertEqual(1, lines.count("no effect"), lines)

    def test_a_misspelt_device_is_named_with_those_that_there_are(self) -> None:
        self.assertRegex(self.refusal(1, "info", UCX_TLS="tcp", UCX_NET_DEVICES="l0"),
                         "UCX_NET_DEVICES names 'l0', which is not available.* tcp/lo")

    def test_an_untidy_file_reads_like_a_clean_one(self) -> None:
        devices = ",".join(f"eth{number}" for number in range(1000)) + ",lo"
        (self.folder / "ucx.conf").write_text(f"UCX_TLS=sm,tcp\nUCX_NET_DEVICES={devices}\n")
        clean = re.sub(" +#.*", "", self.weft("info", "-c").stdout)
        self.assertIn(f"UCX_NET_DEVICES={devices}\n", clean)

        (self.folder / "ucx.conf").write_bytes(
            f"\ufeff\r\n export UCX_TLS = 'sm,tcp'\r\n\r\nUCX_NET_DEVICES =\"{devices}\" ".encode())
        self.assertEqual(clean, re.sub(" +#.*", "", self.weft("info", "-c").stdout))
