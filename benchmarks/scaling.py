"""Time and peak memory of the heavy stages at ten times the images. Exits with 1 past the limits."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from bater.data.store import FIT, ImageTable, write_images
from bater.workflow import paths
from benchmarks.timing import Usage, run_python

MOST_TIME, MOST_MEMORY, START_UP_IMAGES = 11, 1.3, 2
SCAN: list[str | Path] = ["-m", "bater", "scan", paths.images("clean"), "--out", "verdicts.parquet"]
INPUTS = (Path("params.yaml"), paths.NETWORK, paths.DETECTOR, paths.PLAN, paths.REFERENCES, paths.PROJECTIONS)
STEPS: dict[str, list[str | Path]] = {
    "attack": ["-m", "stages.attack", "fgsm"],
    "sample": ["-m", "stages.sample", "clean"],
    "features": ["-m", "stages.features", "clean"],
    "scan": SCAN,
}


def measure(count: int) -> dict[str, Usage]:
    """Each step's time and memory in a scratch project, on fitting images repeated up to `count`."""
    clean = ImageTable(paths.images("clean"))
    rows = next(clean.batches(1000, clean.column("side") == FIT))
    source = rows.schema.get_field_index("source")
    numbers = np.array_split(np.arange(count), -(-count // len(rows)))
    pieces = (rows.slice(0, len(each)).set_column(source, "source", pa.array(each)) for each in numbers)
    with TemporaryDirectory() as scratch:
        for path in INPUTS:
            (scratch / path).parent.mkdir(exist_ok=True)
            (scratch / path).symlink_to(path.resolve())
        write_images(scratch / paths.images("clean"), pieces, clean.info)
        return {
            name: run_python(step, Path(scratch), (0, 1) if step is SCAN else (0,))
            for name, step in STEPS.items()
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000, help="the smaller number")
    count = parser.parse_args().images
    os.environ.update(PYTHONPATH=str(Path(__file__).parents[1]), OMP_NUM_THREADS="1")
    start_up, few, many = map(measure, (START_UP_IMAGES, count, 10 * count))
    print(f"From {count:,} to {10 * count:,} images\n")
    print("| step | time | less start-up | peak memory |\n|---|---|---|---|")
    within = True
    for name in STEPS:
        idle, short, long = (usage[name].cpu_seconds for usage in (start_up, few, many))
        memory = many[name].peak_mib / few[name].peak_mib
        times = f"{long / short:.1f}x ({short:.0f} to {long:.0f} s) | {(long - idle) / (short - idle):.1f}x"
        print(f"| {name} | {times} | {memory:.2f}x (to {many[name].peak_mib:,.0f} MiB) |")
        within &= long <= MOST_TIME * short and memory <= MOST_MEMORY
    return int(not within)


if __name__ == "__main__":
    raise SystemExit(main())
