"""The cases that reach Weft through libfabric. Nothing is preloaded, so the provider has to work
beside the MPI's own UCX."""
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import proofs
from cases import MESSAGES, RUNS, TRANSPORTS, Case, Job, Setup, carried
from clients import HERE, OPEN_MPIS, launcher, mca

# client -> the groups of RUNS that it sends through the provider. Open MPI's mtl has no windows.
SECTIONS = {"openmpi-5": ["p2p", "threads"], "mpich-5": ["p2p", "rma", "threads"]}


def through_provider(setup: Setup, client: str, *, ranks: int, choices: Sequence[str],
                     settings: Sequence[str] = (), other_hosts: bool = False) -> Job:
    if client in OPEN_MPIS:
        force = mca(pml="cm", mtl="ofi", btl="self", opal_common_ofi_verbose=1)
        proof = r"mtl:ofi:provider: weft$"
    else:
        force = ["-genv", "MPIR_CVAR_CH4_NETMOD", "ofi", "-genv", "MPIR_CVAR_NOLOCAL", "1",
                 "-genv", "MPIR_CVAR_DEBUG_SUMMARY", "1"]
        proof = r"^libfabric provider: weft - "
    provider = setup.prefix / "lib/libfabric/libweft-fi.so"
    torture = setup.torture(client, "mpi", choices)
    return Job([*launcher(client, ranks, other_hosts=other_hosts), *force, "env", *settings,
                f"FI_PROVIDER_PATH={provider.parent}", "FI_PROVIDER=weft", "LD_DEBUG=files",
                "LD_DEBUG_OUTPUT=loader", *torture],
               [proofs.succeeds(), proofs.says(proof),
                proofs.loads_only([provider], Path(torture[0]), ranks)])


def on_one_host(setup: Setup, client: str, *, tls: str, ranks: int, choices: Sequence[str]) -> Job:
    job = through_provider(setup, client, ranks=ranks, choices=choices,
                           settings=[f"UCX_TLS={tls},self", "UCX_NET_DEVICES=lo"])
    return Job(job.command, [*job.checks, proofs.takes_route(tls)])


def on_two_hosts(setup: Setup, client: str) -> Job:
    """No interface is named, and the first address of each host leads back to that host."""
    job = through_provider(setup, client, ranks=2, choices=MESSAGES, other_hosts=True)
    return Job([HERE / "two-hosts", *job.command], [*job.checks, proofs.crosses_hosts()])


def under_weft_run(setup: Setup, client: str) -> Job:
    """No rank runs where `weft run --fabric` does. The log shows which front end they took."""
    return Job(["env", "UCX_TLS=tcp,self", "FI_LOG_LEVEL=info", "FI_LOG_PROV=core",
                setup.prefix / "bin/weft", "run", "--stats", "--fabric",
                *launcher(client, 2, other_hosts=True), *setup.torture(client, "mpi", MESSAGES)],
               [*carried("tcp"), proofs.says("Opened fabric: weft"),
                proofs.says(r"Opened fabric: \d", 0)])


def all_cases() -> Iterator[Case]:
    for client, sections in SECTIONS.items():
        for tls in TRANSPORTS:
            for label, ranks, choices in (run for section in sections for run in RUNS[section]):
                yield Case(client, f"fabric {tls} {label} n={ranks}",
                           functools.partial(on_one_host, tls=tls, ranks=ranks, choices=choices))
        yield Case(client, "fabric two hosts", on_two_hosts)
        yield Case(client, "fabric weft-run", under_weft_run)
