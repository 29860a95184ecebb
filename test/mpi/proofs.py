"""What a finished job is held to. Each function returns a check, which raises Failure."""
import re
from collections.abc import Callable
from pathlib import Path

from sandbox import Failure, Outcome

Check = Callable[[Outcome], None]


def payload(outcome: Outcome) -> int:
    """The bytes that the program verified after they crossed between ranks."""
    report = re.search(r"^ok \d+ cases (\d+) bytes$", outcome.output, re.M)
    if not report:
        raise Failure("the program did not finish")
    return int(report[1])


def succeeds() -> Check:
    def check(outcome: Outcome) -> None:
        if outcome.status != 0:
            last_case = re.findall(r"^case (\S+)", outcome.output, re.M)[-1:]
            raise Failure(("timed out" if outcome.status is None else f"status {outcome.status}")
                          + "".join(f" in {name}" for name in last_case))
        payload(outcome)
    return check


def says(pattern: str, times: int | None = None) -> Check:
    def check(outcome: Outcome) -> None:
        found = len(re.findall(pattern, outcome.output, re.M))
        if (found == 0) if times is None else (found != times):
            raise Failure(f"the output has /{pattern}/ {found} times")
    return check


def loads_only(libraries: list[Path], program: Path, ranks: int) -> Check:
    """For a job that ran with LD_DEBUG=files and LD_DEBUG_OUTPUT=loader."""
    def check(outcome: Outcome) -> None:
        logs = [log.read_text(errors="replace") for log in outcome.folder.glob("loader.*")]
        logs = [log for log in logs if f"transferring control: {program}" in log]
        if len(logs) != ranks:
            raise Failure(f"{len(logs)} processes ran the program, not {ranks}")
        for log in logs:
            loaded = [Path(path) for path in re.findall(r"calling init: (.+)", log)]
            for library in libraries:
                stem = library.name.split(".")[0]
                copies = {path.resolve() for path in loaded if path.name.split(".")[0] == stem}
                if copies != {library.resolve()}:
                    raise Failure(f"wanted {library} alone, loaded {sorted(map(str, copies))}")
    return check


def takes_route(tls: str) -> Check:
    def check(outcome: Outcome) -> None:
        carried, launching = outcome.loopback_bytes, 1 << 20
        if (carried < payload(outcome) if tls != "sm"
                else carried > launching + payload(outcome) / 2):
            raise Failure(f"loopback carried {carried} bytes for a payload of {payload(outcome)}")
    return check


def loses_packets() -> Check:
    """For a job that ran under two-hosts with LOSS set."""
    return says(r"\bcounter packets [1-9]\d* .*drop$", 2)


def crosses_hosts() -> Check:
    """For a job that ran under two-hosts."""
    def check(outcome: Outcome) -> None:
        crossed = int(re.findall(r"^crossed (\d+) bytes$", outcome.output, re.M)[0])
        if crossed < payload(outcome):
            raise Failure(f"{crossed} bytes crossed for a payload of {payload(outcome)}")
    return check


def counted_by_weft(ranks: int, transport: str) -> Check:
    """Every rank printed counters for the transport, and together they cover the payload."""
    def check(outcome: Outcome) -> None:
        # A launcher may mix the lines of the ranks' reports, so they are not read as YAML.
        processes = re.findall(r"^pid: \d+", outcome.output, re.MULTILINE)
        lines = re.findall(rf'"iface {transport}/\S+": (.*\blinks: [1-9].*)', outcome.output)
        if len(processes) != ranks or len(lines) < ranks:
            raise Failure(f"{len(processes)} of {ranks} ranks printed counters, which show "
                          f"{len(lines)} interfaces of {transport} in use")
        counted = sum(int(count) for counters in lines
                      for count in re.findall(r"\b[tr]x_bytes: (\d+)", counters))
        if counted < payload(outcome):
            raise Failure(f"Weft counted {counted} bytes for a payload of {payload(outcome)}")
    return check
