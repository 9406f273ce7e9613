"""Compare an exported detector with the library: verdicts and CPU time, at several batch sizes.

ONNX Runtime runs in a process that never imports PyTorch. That process imports this file too, so the library
is imported late.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

# The two take turns on about this many images, so that a busy moment slows both.
TURN = 64

Run = Callable[[np.ndarray], Sequence[np.ndarray]]


def timed(run: Run, images: np.ndarray, size: int) -> tuple[float, np.ndarray]:
    """The CPU seconds for the images in batches of `size`, and their labels, flags and scores as rows."""
    start = time.process_time()
    results = [run(images[at : at + size]) for at in range(0, len(images), size)]
    return time.process_time() - start, np.concatenate([np.array(each, float) for each in results], 1)


@cache
def session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file, options)


def in_runtime(file: Path, threads: int, images: np.ndarray, size: int) -> tuple[float, np.ndarray]:
    run = session(file, threads).run
    result = timed(lambda batch: run(["label", "flagged", "score"], {"images": batch}), images, size)
    assert "torch" not in sys.modules
    return result


def mixed_images(folder: Path, count: int) -> np.ndarray:
    """Evaluation images in random order: half are clean, and half come from all the run's attacks."""
    from bater.data.store import EVALUATION, ImageTable

    def evaluation(path: Path) -> np.ndarray:
        table = ImageTable(path)
        pixels = np.concatenate([table.pixels(rows) for rows in table.batches(TURN, table.first(EVALUATION))])
        return pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)

    rng = np.random.default_rng(0)
    attacks = [path for path in sorted(folder.glob("*.parquet")) if path.stem not in ("clean", "train")]
    halves = evaluation(folder / "clean.parquet"), np.concatenate([evaluation(path) for path in attacks])
    return rng.permutation(np.concatenate([rng.choice(half, count // 2, replace=False) for half in halves]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--detector", type=Path, default=Path("models/detector"))
    parser.add_argument("--tables", type=Path, default=Path("data/images"), help="clean and attacked images")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 7, 64])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    import torch

    import bater
    from bater.detectors.export.write import export_detector

    torch.set_num_threads(args.threads)
    detector, images = bater.load(args.detector, device="cpu"), mixed_images(args.tables, args.images)

    def library(batch: np.ndarray) -> list[np.ndarray]:
        verdicts = detector.scan(batch)
        return [verdicts.label, verdicts.flagged, verdicts.score]

    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as runtime:
        file, start = Path(folder, "detector.onnx"), time.process_time()
        export_detector(detector, file)
        seconds, megabytes = time.process_time() - start, file.stat().st_size / 1e6
        print(f"{detector.description.method}: {megabytes:.1f} MB, exported in {seconds:.0f} s")
        runtime.submit(in_runtime, file, args.threads, images[:17], 17).result()  # to warm it up
        print("| batch | same label and flag | flagged | largest score gap | library, ms | ONNX, ms |")
        for size in args.sizes:
            turns = np.split(images, range(step := size * max(1, TURN // size), len(images), step))
            pairs = [
                (
                    timed(library, turn, size),
                    runtime.submit(in_runtime, file, args.threads, turn, size).result(),
                )
                for turn in turns
            ]
            own, exported = (np.concatenate([pair[side][1] for pair in pairs], 1) for side in (0, 1))
            times = [f"{1000 * sum(pair[side][0] for pair in pairs) / len(images):.3g}" for side in (0, 1)]
            same, gap = (own[:2] == exported[:2]).all(0).sum(), np.abs(own[2] - exported[2]).max()
            cells = [size, f"{same:,} of {len(images):,}", f"{own[1].mean():.0%}", f"{gap:.1g}", *times]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
