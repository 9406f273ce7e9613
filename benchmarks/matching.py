"""The CPU time to pair files that share a name, and to find near copies, for ten times the images."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bater.data.similarity import SIDE, join_near_copies
from bater.deploy.pairing import pair_names
from benchmarks.timing import in_turns

FEW, MANY, ROUNDS = 200, 2000, 5


def pairing(count: int) -> Callable[[], object]:
    clean = [f"clean{number}/image.jpg" for number in range(count)]
    return partial(pair_names, clean, [f"attacked{number}/image.png" for number in range(count)])


def near_copies(count: int) -> Callable[[], object]:
    """Bursts of ten, so that there are ten times `count` images."""
    rng = np.random.default_rng(0)
    scenes = rng.integers(240, size=(count, SIDE, SIDE), dtype=np.uint8).repeat(10, 0)
    thumbnails = scenes + rng.integers(16, size=scenes.shape, dtype=np.uint8)
    return partial(join_near_copies, thumbnails, np.arange(len(thumbnails)))


def main() -> None:
    for name, work in {"files of one name": pairing, "bursts of ten images": near_copies}.items():
        times = in_turns({"few": work(FEW), "many": work(MANY)}, ROUNDS)
        print(f"{MANY:,} {name} take {times['many'] / times['few']:.1f} times as long as {FEW:,}")


if __name__ == "__main__":
    main()
