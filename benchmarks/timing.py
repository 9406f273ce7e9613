"""Timing several things side by side."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile


def seconds(work: Callable[[], object]) -> float:
    """The CPU seconds of one call. Other programs on the machine disturb those far less than wall time."""
    start = time.process_time()
    work()
    return time.process_time() - start


def in_turns(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median CPU seconds of each function. They take turns, so that a busy moment slows all alike."""
    times = [{name: seconds(work) for name, work in works.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in works}


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_mib: float
    messages: str


def run_python(arguments: Sequence[str | Path], folder: Path = Path(), codes: Sequence[int] = (0,)) -> Usage:
    """Run Python in a child process and return its usage. Exits unless the child's code is in `codes`.

    On Linux the child's peak memory is at least this process's own, so call this before importing PyTorch.
    """
    with TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        messages = log.read()
    if process.returncode not in codes:
        raise SystemExit(f"python {' '.join(map(str, arguments))} failed:\n{messages}")
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return Usage(usage.ru_utime + usage.ru_stime, peak, messages)
