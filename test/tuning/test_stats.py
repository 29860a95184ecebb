"""Statistics are YAML, add up, and come when UCX_STATS_TRIGGER says."""
import contextlib
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from harness import WEFT, Case

BRIEF = ["bench", "-f", "--transport", "shm", "-w", "0", "-n", "10"]
ENDLESS = ["bench", "-f", "--transport", "shm", "-t", "tag_lat", "-s", "8", "--time", "600"]

Node = dict[str, Any]


def children(node: Node, kind: str) -> list[Node]:
    return [child for name, child in node.items() if name.split()[0] == kind]


def shared_memory(report: Node) -> Node:
    (worker,) = children(report, "worker")
    return worker["iface posix/memory"]


class Statistics(Case):
    def reports(self) -> list[Node]:
        """Those that are whole, as one may be on its way into the file."""
        text = "".join(path.read_text() for path in self.folder.glob("stats*"))
        return list(yaml.safe_load_all(text)) if text.endswith("}\n") else []

    def until(self, condition: Callable[[], Any]) -> None:
        deadline = time.monotonic() + 30
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_a_file_stays_put_and_takes_every_process(self) -> None:
        self.assertNotIn("tx_bytes", self.weft(*BRIEF, "-t", "tag_lat", "-s", "1k").stderr)
        self.weft(*BRIEF, "-t", "tag_lat", "-s", "1k", UCX_STATS_DEST="file:stats-%h")
        self.assertEqual(["stats-alpha"], [path.name for path in self.folder.iterdir()])

        one, other = self.reports()
        for here, there in ((one, other), (other, one)):
            self.assertEqual(("alpha", "exit"), (here["host"], here["trigger"]))
            iface = shared_memory(here)
            peer = iface[f"peer alpha:{there['pid']}"]
            self.assertGreater(peer["tx_bytes"], 10 * 1024)
            self.assertEqual((1, peer["tx_bytes"], peer["rx_bytes"]),
                             (iface["links"], iface["tx_bytes"], iface["rx_bytes"]))

    def test_the_protocols_of_a_peer_show_how_its_messages_moved(self) -> None:
        for env, used in [({}, set()), ({"UCX_RNDV_THRESH": "16k"}, {"offered", "pulled"}),
                          ({"UCX_RNDV_THRESH": "16k", "UCX_POSIX_DIRECT_COPY": "n"},
                           {"offered", "fetched"})]:
            self.weft(*BRIEF, "-t", "tag_lat", "-s", "16k", UCX_STATS_DEST="file:stats", **env)
            (peer,) = children(shared_memory(self.reports()[-1]), "peer")
            self.assertEqual(used, {name for name in ("offered", "pulled", "fetched")
                                    if peer["protocols"][name] >= 10})

    def test_a_worker_counts_its_sessions_and_a_message_that_nobody_awaited(self) -> None:
        self.weft("info", "-e", UCX_STATS_DEST="file:stats")
        (worker,) = children(self.reports()[0], "worker")
        (peer,) = children(worker["iface self/memory"], "peer")
        self.assertEqual((1, 0, 1),
                         (worker["sessions"], worker["lost"], peer["protocols"]["unexpected"]))

    def test_a_timer_reports_while_the_program_runs(self) -> None:
        def sent() -> set[int]:
            reports = self.reports()
            return {shared_memory(report)["tx_bytes"] for report in reports
                    if report["pid"] == reports[0]["pid"] and "posix" in str(report)}

        with self.host.start(WEFT, *ENDLESS, UCX_STATS_DEST="file:stats",
                             UCX_STATS_TRIGGER="timer:50ms"):
            self.until(lambda: len(sent()) >= 3)
        self.assertEqual({"timer"}, {report["trigger"] for report in self.reports()})

    def test_a_signal_draws_one_report_and_the_program_goes_on(self) -> None:
        def catches(pid: str) -> bool:
            with contextlib.suppress(OSError):  # the command's first child ends at once
                return any("weft-stats" in name.read_text()
                           for name in Path(f"/proc/{pid}/task").glob("*/comm"))
            return False

        def catchers() -> list[str]:
            pids = Path(f"/proc/{bench.pid}/task/{bench.pid}/children").read_text().split()
            return list(filter(catches, pids))

        with self.host.start(WEFT, *ENDLESS, UCX_STATS_DEST="file:stats",
                             UCX_STATS_TRIGGER="signal:USR1") as bench:
            self.until(lambda: len(catchers()) == 2)
            pid = int(catchers()[0])
            self.until(lambda: "memfd:weft" in Path(f"/proc/{pid}/maps").read_text())
            for count in (1, 2):
                os.kill(pid, signal.SIGUSR1)
                self.until(lambda: len(self.reports()) == count)
            self.assertIsNone(bench.poll())
        self.assertEqual([(pid, "signal")] * 2,
                         [(it["pid"], it["trigger"]) for it in self.reports()])

    def test_nothing_is_written_at_exit_unless_asked(self) -> None:
        self.weft("info", "-w", UCX_STATS_DEST="file:stats", UCX_STATS_TRIGGER="signal:HUP")
        self.assertEqual([], self.reports())

    def test_a_manager_has_counters(self) -> None:
        self.weft("info", "-d", UCX_STATS_DEST="file:stats")
        self.assertEqual(0, self.reports()[0]["cm tcp"]["failed"])

    def test_a_file_that_cannot_be_written_draws_a_warning(self) -> None:
        self.assertIn("cannot write statistics to '/nowhere/stats': No such file",
                      self.weft("info", "-w", UCX_STATS_DEST="file:/nowhere/stats").stderr)
