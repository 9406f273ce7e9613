"""Run a project's PGD and a scan on two Ray hosts, kill one midway, and compare with this machine's results.

The hosts are network namespaces that it makes and removes, so it needs Linux, iproute2 and root.
"""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

HEAD, OTHER = (f"bater-{os.getpid()}-{name}" for name in ("head", "other"))
ADDRESSES = {HEAD: "10.77.0.1", OTHER: "10.77.0.2"}
CLUSTER = f"{ADDRESSES[HEAD]}:6379"
BATER, RAY = [sys.executable, "-m", "bater"], [sys.executable, "-m", "ray.scripts.scripts"]
ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "BATER_SECRET": "the same for all scans",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def ip(*arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments], text=True)


def processes(host: str) -> list[int]:
    return [int(each) for each in ip("netns", "pids", host).split()]


def kill(host: str) -> None:
    for process in processes(host):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


@contextmanager
def two_hosts() -> Iterator[None]:
    """Two namespaces that are joined by one cable, and reach nothing else."""
    with ExitStack() as undo:
        for host in ADDRESSES:
            ip("netns", "add", host)
            undo.callback(ip, "netns", "delete", host)
            undo.callback(kill, host)
        ip("link", "add", "cable", "netns", HEAD, "type", "veth", "peer", "name", "cable", "netns", OTHER)
        for host, address in ADDRESSES.items():
            ip("-n", host, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("lo", "cable"):
                ip("-n", host, "link", "set", link, "up")
            ip("-n", host, "route", "add", "default", "dev", "cable")
        yield


def start_ray(host: str, *arguments: str) -> None:
    own = [
        "start",
        "--num-cpus=1",
        f"--node-ip-address={ADDRESSES[host]}",
        "--object-store-memory=1000000000",
    ]
    subprocess.run(
        ["ip", "netns", "exec", host, *RAY, *own, *arguments],
        env=ENVIRONMENT,
        check=True,
        stdout=subprocess.DEVNULL,
    )


def busy_seconds(host: str) -> float:
    """Return the CPU seconds of the host's workers that are running a shard."""
    import psutil

    seconds = 0.0
    for number in processes(host):
        with suppress(psutil.Error):
            if "_run_shard" in " ".join((process := psutil.Process(number)).cmdline()):
                seconds += process.cpu_times().user
    return seconds


def with_one_host_killed(command: list[str], after: float) -> None:
    """Run the command on the head, and kill the other host while it works on a shard."""
    start_ray(OTHER, f"--address={CLUSTER}")
    with subprocess.Popen(
        ["ip", "netns", "exec", HEAD, *command], env=ENVIRONMENT | {"BATER_CLUSTER": CLUSTER}
    ) as run:
        while busy_seconds(OTHER) < after:
            if run.poll() is not None:
                raise SystemExit("It ended before the other host had done enough work. Lower --after.")
            time.sleep(0.05)
        kill(OTHER)
        print("\nThe other host is killed.", flush=True)
    if run.returncode > 1:
        raise SystemExit(f"It ended with {run.returncode}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder or a table to scan")
    parser.add_argument(
        "--after", type=float, default=8, help="CPU seconds that the other host's worker gets"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch, two_hosts():
        start_ray(HEAD, "--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={scratch}")
        verdicts = Path(scratch, "verdicts.csv")
        commands = {
            verdicts: [*BATER, "scan", str(arguments.images), "--out", str(verdicts)],
            Path("data/images/pgd.parquet"): [*BATER, "stage", "attack", "pgd"],
        }
        for out, command in commands.items():
            subprocess.run(command, env=ENVIRONMENT, check=False)
            alone = out.read_bytes()
            out.unlink()
            with_one_host_killed(command, arguments.after)
            if out.read_bytes() != alone:
                raise SystemExit(f"{out.name} differs from a single machine's.")
            print(f"{out.name} has the same {len(alone):,} bytes as a single machine's.")


if __name__ == "__main__":
    main()
