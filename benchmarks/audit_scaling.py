"""Time and memory of an audit with the conjugate back end, at 16,560 rows and at ten times that.

python -m benchmarks.audit_scaling

Exits with 1 if either grows faster than the limit. Linear growth is a ratio of 10, and quadratic one of 100.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bater.audit import ISCD, ConjugateRegression, ExactKL, Limits, Newton, influence
from bater.cli.main import main as bater

ROWS = (16_560, 165_600)
BUDGET = 20
LIMIT = 15  # above 10, since only the smaller table fits in the CPU's cache
TIMINGS = 3


def cases(rows: int, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each audit to time, by name, on a simulated trial with heavy tails and no treatment effect."""
    rng = np.random.default_rng(0)
    treatment, profit = rng.integers(2, size=rows), 100 * rng.standard_t(3, rows)
    design, table = np.column_stack([np.ones(rows), treatment]), folder / f"{rows}.csv"
    pd.DataFrame({"treatment": treatment, "profit": profit}).to_csv(table, index=False)
    posterior, limits = ConjugateRegression(design, profit, draws=500), Limits(rows, BUDGET)
    objective = ExactKL(posterior, ConjugateRegression(design, profit + 100 * treatment).exact(np.ones(rows)))

    def command() -> None:
        question = f"--outcome profit --predictors treatment --flip treatment --budget {BUDGET} --no-plot"
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as messages:
            if bater(["audit", str(table), *question.split()]):
                raise SystemExit(messages.getvalue())

    yield "bater audit", command
    yield "KL by ISCD", lambda: ISCD(extra_steps=0)(objective, limits)
    yield "KL by Newton", lambda: Newton(steps=2)(objective, limits)
    yield "influence, 500 draws", lambda: influence(posterior, lambda draws: draws["coefficients"][:, 1])


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """The least CPU seconds of a few runs, and the peak MiB that one more allocates."""
    seconds = []
    for _ in range(TIMINGS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return min(seconds), peak / 2**20


def main() -> int:
    ratios = []
    with TemporaryDirectory() as folder, threadpool_limits(1):
        for (name, few), (_, many) in zip(*(cases(rows, Path(folder)) for rows in ROWS), strict=True):
            (seconds, memory), (more_seconds, more_memory) = measure(few), measure(many)
            ratios += [more_seconds / seconds, more_memory / memory]
            print(
                f"{name:22}{seconds:6.2f} -> {more_seconds:5.2f} s, ratio {ratios[-2]:4.1f}"
                f"{memory:8.1f} -> {more_memory:5.1f} MiB, ratio {ratios[-1]:4.1f}",
                flush=True,
            )
    print(f"largest ratio {max(ratios):.1f} (limit {LIMIT})")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
