"""The cases that run between two hosts whose network keeps failing, through both front ends."""
import functools
from collections.abc import Iterator, Sequence

import proofs
from cases import P2P, Case, Job, Setup, weft_run
from clients import HERE, launcher
from fabric_cases import SECTIONS, through_provider

# UDP has no connections for the network to reset.
FAULTS = [("resets", "tcp"), ("turns", "tcp"), ("turns", "udp")]
CHOICES = {"p2p": P2P, "rma": ["rma"], "threads": ["threads"]}


def settings(tls: str) -> list[str]:
    return [f"UCX_TLS={tls},self", "UCX_NET_DEVICES=eth0,eth1", "UCX_PROTO_INFO=y"]


def disturbed(job: Job, fault: str) -> Job:
    where = "on its first path" if fault == "resets" else "failed over"
    return Job([HERE / "two-links", fault, *job.command],
               [*job.checks, proofs.says(rf"resumption \d+, {where}")])


def by_ucp(setup: Setup, client: str, *, fault: str, tls: str, choices: Sequence[str]) -> Job:
    command = [*weft_run(setup), *launcher(client, 2, other_hosts=True), "env", *settings(tls),
               *setup.torture(client, "mpi", choices)]
    return disturbed(Job(command, [proofs.succeeds(), proofs.counted_by_weft(2, tls)]), fault)


def by_provider(setup: Setup, client: str, *, fault: str, tls: str, choices: Sequence[str]) -> Job:
    return disturbed(through_provider(setup, client, ranks=2, choices=choices,
                                      settings=settings(tls), other_hosts=True), fault)


def all_cases() -> Iterator[Case]:
    for fault, tls in FAULTS:
        for client, fabric_sections in SECTIONS.items():
            for label, recipe, sections in (("ucp", by_ucp, CHOICES),
                                            ("fabric", by_provider, fabric_sections)):
                for section in sections:
                    yield Case(client, f"resume {fault} {label} {tls} {section}",
                               functools.partial(recipe, fault=fault, tls=tls,
                                                 choices=CHOICES[section]))
