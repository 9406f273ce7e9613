"""The drift test's false warnings in simulation, and how soon it warns when a fifth of a real stream shifts.

python -m benchmarks.serving.drift --simulate 5000
python -m benchmarks.serving.drift --project . --foreign OTHER_PHOTOS
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bater
from bater.data.store import EVALUATION, ImageTable
from bater.deploy.drift import HORIZON, WINDOW, DriftTest, tail_limits
from bater.deploy.inputs import find_files

SHARE = 0.2
STREAMS = 500


def at_limit(calibration: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Whether the window that ends at each score has a tail at its limit, by thresholds and running sums.

    For scores without ties it is `DriftTest` for a whole stream at once, which a test checks.
    """
    ranks, limits = tail_limits(len(calibration))
    ordered = np.sort(calibration)
    tails = np.concatenate([scores > ordered[-ranks, None], scores < ordered[ranks - 1, None]])
    totals = np.pad(tails, ((0, 0), (WINDOW, 0))).cumsum(1, np.int16)
    return (totals[:, WINDOW:] - totals[:, :-WINDOW] >= np.tile(limits, 2)[:, None]).any(0)


def simulate(streams: int, rng: np.random.Generator) -> None:
    for size in (250, 500, 1000, 2000):
        warned = sum(at_limit(rng.random(size), rng.random(HORIZON)).any() for _ in range(streams))
        print(f"{size} calibration images: {warned} of {streams} clean streams warn ({warned / streams:.2%})")


def pools(
    detector: bater.Detector, project: Path, foreign: list[Path], count: int, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """The scores of each table's evaluation split, failed attacks included, and of each foreign folder."""
    for path in sorted(project.glob("data/images/*.parquet")):
        table = ImageTable(path)
        if (keep := table.first(EVALUATION, 0 if path.stem == "clean" else count)).any():
            scores = [detector.scan(table.pixels(rows)).score for rows in table.batches(32, keep)]
            yield path.stem, np.concatenate(scores)
    for folder in foreign:
        files = rng.permutation(np.array(list(find_files([folder]))))[:count]
        yield str(folder), detector.scan(detector.read(files)).score


def delay(calibration: np.ndarray, clean: np.ndarray, shifted: np.ndarray, rng: np.random.Generator) -> float:
    """Images from the shift to the warning: infinite if past a window, and NaN if before the shift."""
    scores = rng.choice(clean, 2 * WINDOW)
    replaced = WINDOW + np.flatnonzero(rng.random(WINDOW) < SHARE)
    scores[replaced] = rng.choice(shifted, len(replaced))
    drifting = DriftTest(calibration, rng).update(scores)
    if drifting[:WINDOW].any():
        return np.nan
    return int(drifting.argmax()) + 1 - WINDOW if drifting.any() else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", type=int, metavar="STREAMS", help="for each size of calibration set")
    parser.add_argument("--project", type=Path, help="a project in which `dvc repro` has run")
    parser.add_argument("--foreign", type=Path, nargs="*", default=[], help="folders of other images")
    parser.add_argument("--images", type=int, default=400, help="the most of each shifted kind")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    if args.simulate:
        simulate(args.simulate, rng)
    if args.project:
        detector = bater.load(args.project / "models/detector")
        calibration = detector.calibration
        scores = dict(pools(detector, args.project, args.foreign, args.images, rng))
        print(f"{len(calibration.scores)} calibration images")
        for name, shifted in scores.items():
            delays = np.array(
                [delay(calibration.scores, scores["clean"], shifted, rng) for _ in range(STREAMS)]
            )
            print(
                f"{name}: {len(shifted)} images, {calibration.flagged(shifted).mean():.0%} flagged; "
                f"{np.isfinite(delays).mean():.1%} of streams warn in time, "
                f"{np.isnan(delays).sum()} too early; median {np.nanmedian(delays):.0f}"
            )


if __name__ == "__main__":
    main()
