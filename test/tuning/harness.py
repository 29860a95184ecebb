"""Runs the installed commands, with a clean environment, on hosts that are made of namespaces."""
import contextlib
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["WEFT_PREFIX"]).resolve()
WEFT = PREFIX / "bin/weft"
CLEAN = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}

Word = str | Path
Done = subprocess.CompletedProcess[str]
Process = subprocess.Popen[str]


class Host:
    """Has a network, a name and mounts of its own, which last as long as an idle process."""

    def __init__(self, holder: Process, folder: Path):
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={holder.pid}", "--net", "--uts", "--mount",
                      f"--wd={folder}"]

    def run(self, *command: Word, before: Any = None, **env: str) -> Done:
        return subprocess.run([*self.enter, *command], env={**CLEAN, **env}, preexec_fn=before,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90)

    @contextlib.contextmanager
    def start(self, *command: Word, **env: str) -> Iterator[Process]:
        with subprocess.Popen([*self.enter, *command], env={**CLEAN, **env}, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    process.kill()
                    process.communicate()  # until its children, which share the pipes, have gone

    def shell(self, script: str) -> None:
        done = self.run("sh", "-ec", script)
        if done.returncode != 0:
            raise unittest.SkipTest(f"this system cannot run {script!r}: {done.stderr}")

    def drop(self, match: str) -> None:
        self.shell("nft 'add table inet wall; add chain inet wall in "
                   f"{{ type filter hook input priority 0; }}; add rule inet wall in {match} drop'")


class Case(unittest.TestCase):
    """`host` has only loopback. It works in `folder`, which is where a ucx.conf would be."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.host = self.make_host("alpha")

    def make_host(self, name: str) -> Host:
        holder = self.enterContext(subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-ec",
             f"ip link set lo up; hostname {name}; echo; exec cat"],
            env=CLEAN, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert holder.stdout
        if not holder.stdout.readline():
            self.skipTest("namespaces are not allowed here")
        return Host(holder, self.folder)

    def make_neighbour(self, has_own_kernel: bool = True) -> Host:
        """Makes beta, at 10.0.0.2, and gives alpha 10.0.0.1."""
        other = self.make_host("beta")
        if has_own_kernel:
            other.shell("mount -t tmpfs tmpfs /proc/sys/kernel/random;"
                        "echo beta >/proc/sys/kernel/random/boot_id")
        self.host.shell(f"ip link add eth0 type veth peer name eth0 netns {other.pid}")
        for number, host in enumerate((self.host, other), 1):
            host.shell(f"ip address add 10.0.0.{number}/24 dev eth0; ip link set eth0 up")
        for host in (self.host, other):
            host.shell("timeout 10 sh -c \"until ip link show eth0 | grep -q 'state UP'; do "
                       "sleep 0.02; done\"")
        return other

    def weft(self, *arguments: Word, **env: str) -> Done:
        done = self.host.run(WEFT, *arguments, **env)
        self.assertEqual(0, done.returncode, done.stderr)
        return done

    def refusal(self, status: int, *arguments: Word, **env: str) -> str:
        done = self.host.run(WEFT, *arguments, **env)
        self.assertEqual(status, done.returncode, done.stderr)
        return done.stderr
