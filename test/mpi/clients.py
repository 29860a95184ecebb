"""The four MPIs: how each builds a program and launches it. Version 4 is Debian's, 5 conda's."""
import functools
import shutil
import subprocess
from pathlib import Path

from sandbox import INTERFACE, Command, Failure

HERE = Path(__file__).resolve().parent
OPEN_MPIS = ["openmpi-4", "openmpi-5"]
MPIS = [*OPEN_MPIS, "mpich-4", "mpich-5"]

# Neither exists: other-host starts their processes here.
OTHER_HOSTS = "198.51.100.1,198.51.100.2"


@functools.cache
def find_peers() -> "subprocess.CompletedProcess[str]":
    return subprocess.run([HERE.parents[1] / "contrib/peers", "--where"], capture_output=True,
                          text=True)


def conda_prefix(client: str) -> Path:
    return Path(find_peers().stdout.strip(), client[:-2])


def why_missing(client: str) -> str | None:
    if client.endswith("-5"):
        return find_peers().stderr.strip() if find_peers().returncode else None
    if not shutil.which(f"mpicc.{client[:-2]}"):
        return f"Debian's {client[:-2]} is not installed; contrib/test installs it"
    return None


@functools.cache
def build(client: str, api: str, folder: Path) -> Path:
    """Builds the torture program for "mpi" or "shmem", and returns its path."""
    if client.endswith("-5"):
        # conda's wrappers want conda's compiler.
        root = conda_prefix(client)
        compiler = "cc"
        flags = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib",
                 "-Wl,--allow-shlib-undefined", *(["-loshmem"] if api == "shmem" else []), "-lmpi"]
    else:
        compiler, flags = "oshcc" if api == "shmem" else f"mpicc.{client[:-2]}", []

    program = folder / f"{api}-torture-{client}"
    sources = sorted(HERE.glob("torture/*.c" if api == "mpi" else "shmem_torture.c"))
    done = subprocess.run([compiler, "-O1", "-g", "-pthread", *map(str, sources), *flags,
                           "-o", str(program)], capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"does not build: {done.stderr}")
    return program


def mca(**settings: object) -> list[str]:
    return [word for name, value in settings.items() for word in ("--mca", name, str(value))]


def launcher(client: str, ranks: int, api: str = "mpi", other_hosts: bool = False) -> Command:
    """What a job needs in the sandbox, and nothing that bears on its choice of transport."""
    ssh = str(HERE / "other-host")
    if client in OPEN_MPIS:
        name = "oshrun" if api == "shmem" else "mpirun"
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        if client == "openmpi-4":
            program = "oshrun" if api == "shmem" else "mpirun.openmpi"
            agent = mca(plm_rsh_agent=ssh)
        else:
            program = f"{conda_prefix(client)}/bin/{name}"
            agent = ["--prtemca", "plm_ssh_agent", ssh]
        options += [*agent, "-H", OTHER_HOSTS] if other_hosts else []
    else:
        program = "mpiexec.hydra" if client == "mpich-4" else f"{conda_prefix(client)}/bin/mpiexec"
        options = ["-iface", INTERFACE, "-hosts", OTHER_HOSTS if other_hosts else "127.0.0.1"]
        options += ["-launcher", "ssh", "-launcher-exec", ssh] if other_hosts else []
    return [program, *options, "-n", str(ranks)]
