"""The cases, by group: each is a command line and the checks on its outcome."""
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import proofs
from clients import HERE, MPIS, OPEN_MPIS, build, launcher, mca
from sandbox import Command

TRANSPORTS = ["sm", "tcp", "udp"]
UCC_ON = mca(coll_ucc_enable=1, coll_ucc_priority=100)
NOTICE = "never opened Weft"
MESSAGES = ["p2p.expected", "p2p.strided"]
WINDOWS = ["rma.allocated.fence", "rma.created.lock.put", "local.window"]

# (client, API) -> cases that cannot judge the library under the client.
LEFT_OUT = {
    # MPI_Rput and MPI_Rget look the window up by the wrong address, and unpack garbage as a key.
    ("openmpi-4", "mpi"): ["-rma.dynamic.lock.requests"],
    # It stores 8 bytes in its own 4-byte result, and the stack protector aborts.
    ("openmpi-4", "shmem"): ["-compare_swap32"],
    # On UCX 1.22 it hangs over TCP and at times crashes over shared memory; the cause is not known.
    ("openmpi-5", "mpi"): ["-threads.counter"],
}

# group -> (label, ranks, choices). What UCX 1.22 is known to fail runs apart, to hide nothing:
#   any_source  MPICH 5 hangs, because the receive callback runs inside ucp_tag_recv_nbx.
#   finalize    MPICH 4 hangs over TCP: a close waits for a peer that has finished its own and makes
#               no more progress. Its other runs of over 2 ranks can end so too.
P2P = ["p2p", "-p2p.any_source"]
RUNS = {"p2p": [("p2p", 2, P2P), ("p2p", 4, P2P), ("any_source", 3, ["p2p.any_source"])],
        "rma": [("rma", 2, ["rma"]), ("rma", 3, ["rma"]),
                ("finalize", 3, ["rma.created.fence.put", "rma.created.lock.counter"])],
        "threads": [("threads", 2, ["threads"])]}


@dataclasses.dataclass
class Setup:
    prefix: Path
    scratch: Path
    seed: int

    def torture(self, client: str, api: str, choices: Sequence[str]) -> Command:
        return [build(client, api, self.scratch), str(self.seed), *choices,
                *LEFT_OUT.get((client, api), [])]


@dataclasses.dataclass
class Job:
    command: Command
    checks: list[proofs.Check]


@dataclasses.dataclass
class Case:
    client: str
    label: str
    recipe: Callable[[Setup, str], Job]

    @property
    def name(self) -> str:
        return f"{self.client} {self.label}"

    def prepare(self, setup: Setup) -> Job:
        return self.recipe(setup, self.client)


def libraries(prefix: Path) -> list[Path]:
    return [prefix / f"lib/lib{layer}.so.0" for layer in ("ucp", "uct", "ucs", "ucm")]


# ---- Jobs that are forced onto the libraries, without `weft run` ----

def forced(setup: Setup, client: str, *, tls: str, ranks: int, choices: Sequence[str] = (),
           api: str = "mpi", options: Command = ()) -> Job:
    if client in OPEN_MPIS:
        force = mca(pml="ucx", osc="ucx", spml="ucx", btl="self", pml_ucx_tls="any",
                    pml_ucx_devices="any")
    else:
        force = ["-genv", "MPIR_CVAR_CH4_NETMOD", "ucx", "-genv", "MPIR_CVAR_NOLOCAL", "1"]
    torture = setup.torture(client, api, choices)
    preload = libraries(setup.prefix)
    return Job([*launcher(client, ranks, api), *force, *options, "env", f"UCX_TLS={tls},self",
                "UCX_NET_DEVICES=lo", "LD_PRELOAD=" + ":".join(map(str, preload)),
                "LD_DEBUG=files", "LD_DEBUG_OUTPUT=loader", *torture],
               [proofs.succeeds(), proofs.loads_only(preload, Path(torture[0]), ranks),
                proofs.takes_route(tls)])


def used_ucc(collectives: Sequence[str]) -> list[proofs.Check]:
    """Open MPI quietly uses its own collectives if UCC does not start; its trace is the proof."""
    return [proofs.says(rf"coll_init: {name}\b.*TL_UCP") for name in collectives]


def forced_ucc(setup: Setup, client: str, *, tls: str, ranks: int, section: str) -> Job:
    job = forced(setup, client, tls=tls, ranks=ranks, choices=[f"{section}.collectives"],
                 options=[*UCC_ON, "-x", "UCC_TLS=ucp,self", "-x", "UCC_COLL_TRACE=info"])
    job.checks += used_ucc(["Bcast", "Allreduce", "Reduce", "Allgather", "Alltoall", "Gather",
                            *(["Barrier"] if section == "p2p" else [])])
    return job


def mpi_cases(group: str) -> Iterator[Case]:
    for tls in TRANSPORTS:
        for client in MPIS:
            for label, ranks, choices in RUNS[group]:
                yield Case(client, f"{tls} {label} n={ranks}",
                           functools.partial(forced, tls=tls, ranks=ranks, choices=choices))


def shmem_cases() -> Iterator[Case]:
    for tls in TRANSPORTS:
        for client in OPEN_MPIS:
            for ranks in (2, 4):
                yield Case(client, f"{tls} shmem n={ranks}",
                           functools.partial(forced, tls=tls, ranks=ranks, api="shmem"))


def ucc_cases() -> Iterator[Case]:
    for tls in TRANSPORTS:
        for label, section, ranks in (("ucc", "p2p", 2), ("ucc", "p2p", 3), ("ucc", "p2p", 4),
                                      ("ucc-threads", "threads", 2)):
            yield Case("openmpi-5", f"{tls} {label} n={ranks}",
                       functools.partial(forced_ucc, tls=tls, ranks=ranks, section=section))


# ---- Jobs under plain `weft run` ----

def weft_run(setup: Setup, *, intranode: bool = True) -> Command:
    return [setup.prefix / "bin/weft", "run", "--stats", *["--intranode"] * intranode, "--"]


def carried(transport: str) -> list[proofs.Check]:
    return [proofs.succeeds(), proofs.counted_by_weft(2, transport), proofs.says(NOTICE, 0)]


def outside(setup: Setup, client: str) -> Job:
    return Job([*weft_run(setup), *launcher(client, 2), *setup.torture(client, "mpi", MESSAGES)],
               carried("posix"))


def inside(setup: Setup, client: str) -> Job:
    return Job([*launcher(client, 2), *weft_run(setup), *setup.torture(client, "mpi", MESSAGES)],
               carried("posix"))


def other_hosts(setup: Setup, client: str) -> Job:
    """No rank runs where `weft run` does, and the user forwards a variable too."""
    forward = ["-x", "UCX_TLS"] if client in OPEN_MPIS else []
    return Job(["env", "UCX_TLS=tcp,self", *weft_run(setup, intranode=False),
                *launcher(client, 2, other_hosts=True), *forward,
                *setup.torture(client, "mpi", MESSAGES)],
               [*carried("tcp"), proofs.says('^host: "host1"'), proofs.says('^host: "host2"')])


def lossy(setup: Setup, client: str, *, choices: Sequence[str]) -> Job:
    """Between two hosts, each of which drops one datagram in twenty."""
    forward = ["-x", "UCX_TLS"] if client in OPEN_MPIS else []
    return Job(["env", "LOSS=5", "UCX_TLS=udp,self", HERE / "two-hosts", *weft_run(setup),
                *launcher(client, 2, other_hosts=True), *forward,
                *setup.torture(client, "mpi", choices)],
               [*carried("udp"), proofs.crosses_hosts(), proofs.loses_packets(),
                proofs.says(r"\bretransmits: [1-9]")])


def one_sided(setup: Setup, client: str, *, api: str, choices: Sequence[str] = ()) -> Job:
    """Over TCP, because a store into a local peer's memory passes no counter."""
    return Job(["env", "UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo", *weft_run(setup),
                *launcher(client, 2, api), *setup.torture(client, api, choices)], carried("tcp"))


def with_ucc(setup: Setup, client: str) -> Job:
    return Job(["env", "UCC_COLL_TRACE=info", *weft_run(setup), *launcher(client, 2), *UCC_ON,
                *setup.torture(client, "mpi", ["p2p.collectives"])],
               [*carried("posix"), *used_ucc(["Allreduce"])])


def overridden(setup: Setup, client: str) -> Job:
    """The user's choice of another transport wins, and one rank points out the consequence."""
    return Job([*weft_run(setup), *launcher(client, 2), *mca(pml="ob1", osc="sm"),
                *setup.torture(client, "mpi", MESSAGES)],
               [proofs.succeeds(), proofs.says(NOTICE, 1), proofs.says(r"x_bytes: [1-9]", 0)])


def own_shared_memory(setup: Setup, client: str) -> Job:
    """By default MPICH 5 knows which ranks share a host, and one rank points out the price."""
    return Job([*weft_run(setup, intranode=False), *launcher(client, 2),
                *setup.torture(client, "mpi", MESSAGES)],
               [proofs.succeeds(), proofs.says("sent nothing through Weft.*--intranode", 1)])


def weft_run_cases() -> Iterator[Case]:
    for client in MPIS:
        yield Case(client, "weft-run outside", outside)
        yield Case(client, "weft-run inside", inside)
        yield Case(client, "weft-run other hosts", other_hosts)
        yield Case(client, "weft-run windows",
                   functools.partial(one_sided, api="mpi", choices=WINDOWS))
    for client in OPEN_MPIS:
        yield Case(client, "weft-run oshrun", functools.partial(one_sided, api="shmem"))
        yield Case(client, "weft-run overridden", overridden)
    yield Case("mpich-5", "weft-run own shared memory", own_shared_memory)
    yield Case("openmpi-5", "weft-run ucc", with_ucc)


def loss_cases() -> Iterator[Case]:
    for client in MPIS:
        for label, choices in (("messages", MESSAGES), ("p2p", P2P), ("rma", ["rma"])):
            yield Case(client, f"loss {label}", functools.partial(lossy, choices=choices))


GROUPS: dict[str, Callable[[], Iterator[Case]]] = {
    **{group: functools.partial(mpi_cases, group) for group in RUNS},
    "shmem": shmem_cases, "ucc": ucc_cases, "weft-run": weft_run_cases, "loss": loss_cases}
