"""Runs a command in namespaces of its own, so that it reaches nothing and nothing outlives it."""
import dataclasses
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

Command = Sequence[str | Path]

# Open MPI 5's daemons refuse loopback, so there is one more interface, which leads nowhere.
INTERFACE = "weft0"
PREPARE = f"""
    ip link set lo up
    ip link add {INTERFACE} type veth peer name weft1
    ip address add 192.0.2.1/32 dev {INTERFACE}
    ip link set {INTERFACE} up
    ip link set weft1 up
    # Process numbers repeat between namespaces, and MPIs name their shared memory after them.
    mount -t tmpfs tmpfs /dev/shm
"""


class Failure(Exception):
    """A case did not pass; the text says why."""


@dataclasses.dataclass
class Outcome:
    command: str
    folder: Path
    status: int | None  # None if it timed out
    output: str
    loopback_bytes: int


def isolate() -> list[str]:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *user, "--net", "--pid", "--ipc", "--kill-child", "--mount-proc"]


def why_unavailable() -> str | None:
    done = subprocess.run([*isolate(), "sh", "-ec", PREPARE], capture_output=True, text=True)
    return f"cannot set up namespaces: {done.stderr.strip()}" if done.returncode else None


def execute(command: Command, folder: Path, limit: float) -> Outcome:
    words = list(map(str, command))
    # The user's own settings must not decide a case.
    env = {name: value for name, value in os.environ.items()
           if not name.startswith(("UCX_", "UCC_", "OMPI_", "MPIR_", "LD_"))}
    done = subprocess.run([*isolate(), sys.executable, __file__, str(limit), *words], cwd=folder,
                          env={**env, "TMPDIR": str(folder)}, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=limit + 30)
    if done.returncode != 0:
        raise Failure("could not run: " + done.stderr.strip().split("\n")[-1])
    status, loopback_bytes = json.loads(done.stdout)
    return Outcome(shlex.join(words), folder, status,
                   (folder / "output").read_text(errors="replace"), loopback_bytes)


def supervise(limit: float, command: list[str]) -> None:
    """Process 1 of the namespaces. Whatever still runs when it returns is killed."""
    subprocess.run(["sh", "-ec", PREPARE], check=True)
    status = None
    with open("output", "w") as output:
        try:
            status = subprocess.call(command, stdout=output, stderr=output, timeout=limit)
        except subprocess.TimeoutExpired:
            pass
    carried = re.findall(r"\blo: *(\d+)", Path("/proc/net/dev").read_text())[0]
    print(json.dumps([status, int(carried)]))


if __name__ == "__main__":
    supervise(float(sys.argv[1]), sys.argv[2:])
