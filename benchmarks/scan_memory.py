"""Peak memory of `bater scan` for few and for many images. Exits with 1 if it grows past the limit.

python -m benchmarks.scan_memory models/detector
"""

import argparse
import io
import json
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.timing import run_python

LIMIT = 1.2
DISTINCT = 1000


def noise_images(detector: Path) -> list[bytes]:
    # Not through bater.load: on Linux, a child's peak counts the memory that its parent had.
    manifest = json.loads((detector / "detector.json").read_bytes())
    channels, height, width = manifest["detector"]["network"]["shape"]
    rng = np.random.default_rng(0)
    encoded = []
    for _ in range(DISTINCT):
        file = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (height, width, channels), np.uint8).squeeze()).save(file, "PNG")
        encoded.append(file.getvalue())
    return encoded


def cases(root: Path, encoded: list[bytes], count: int) -> Iterator[tuple[str, list[str | Path]]]:
    """Write `count` images in each input layout, and yield scan arguments that cover every kind of output."""
    nested, flat, table = root / "nested", root / "flat", root / "images.parquet"
    flat.mkdir()
    for number, image in enumerate(islice(cycle(encoded), count)):
        file = nested / str(number // DISTINCT) / f"{number:06}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(image)
        (flat / file.name).hardlink_to(file)
    piece = pa.table({"image": [{"bytes": image, "path": None} for image in encoded]})
    # One row group, the hardest to stream.
    rows = pa.concat_tables([piece] * (count // DISTINCT + 1)).slice(0, count)
    pq.write_table(rows, table, row_group_size=count, use_dictionary=False)
    yield "folders -> CSV", [nested, "--out", root / "results.csv"]
    yield "one folder -> terminal", [flat]
    yield "Parquet -> Parquet", [table, "--out", root / "results.parquet"]


def measure(arguments: list[str | Path], count: int) -> tuple[float, float]:
    """The peak resident MiB and the CPU seconds of one `bater scan`."""
    usage = run_python(["-m", "bater", "scan", *arguments], codes=(0, 1))
    if f"{count:,} scanned" not in usage.messages:
        raise SystemExit(f"The scan failed:\n{usage.messages}")
    return usage.peak_mib, usage.cpu_seconds


def main() -> int:
    parser = argparse.ArgumentParser(description="Peak memory of bater scan for few and for many images.")
    parser.add_argument("detector", type=Path, help="a detector's folder")
    parser.add_argument("--counts", type=int, nargs=2, default=[10_000, 100_000], metavar=("FEW", "MANY"))
    parser.add_argument("--network", metavar="FILE.py:FUNCTION", help="builds a custom network")
    args = parser.parse_args()
    options = ["--detector", args.detector, "--device", "cpu"]
    options += ["--network", args.network] if args.network else []
    encoded = noise_images(args.detector)
    peaks: dict[str, list[float]] = {}
    for count in args.counts:
        with TemporaryDirectory() as root:
            for name, arguments in cases(Path(root), encoded, count):
                peak, seconds = measure([*arguments, *options], count)
                peaks.setdefault(name, []).append(peak)
                print(f"{name:24}{count:9,} images{peak:8.0f} MiB{seconds:7.0f} s", flush=True)
    for name, (few, many) in peaks.items():
        print(f"{name:24}ratio {many / few:.3f} (limit {LIMIT})")
    return int(any(many > LIMIT * few for few, many in peaks.values()))


if __name__ == "__main__":
    raise SystemExit(main())
