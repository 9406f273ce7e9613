"""An attacker who adapts to being rejected, beside one who does not and one who meets no monitor.

All three search as Square does. The adapting one knows that two nearly equal images pass. So it compares its
best image with a candidate under one random shift, zoom and turn, takes a new one for each pair, and makes
them larger when it is rejected. An attack succeeds when it is given a wrong label, and the photo alone, under
the same transform, gets the right one.

python -m benchmarks.serving.adaptive PHOTOS
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.nn import functional

from bater.deploy.inputs import find_files
from bater.detectors.detector import Detector
from benchmarks.serving.process import serving
from benchmarks.serving.remote import Remote, plain_detector

Transform = Callable[[torch.Tensor], torch.Tensor]
# An attacker who does not adapt gives up after this many rejections in a row.
PATIENCE = 20


class Local:
    """The model with no monitor before it."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.queries = self.rejections = 0

    def ask(self, image: torch.Tensor) -> tuple[int, float]:
        self.queries += 1
        log_confidence, label = self.detector.classifier(image)[0].max(0)
        return int(label), float(log_confidence.exp())


def random_transform(strength: float) -> Transform:
    """A shift, a zoom and a turn, each of up to `strength`: as a share of half the side, or in radians."""
    across, down, zoom, turn = (strength * (2 * torch.rand(4) - 1)).tolist()
    cos, sin = (1 + zoom) * np.cos(turn), (1 + zoom) * np.sin(turn)
    matrix = torch.tensor([[[cos, -sin, across], [sin, cos, down]]], dtype=torch.float32)

    def transform(image: torch.Tensor) -> torch.Tensor:
        grid = functional.affine_grid(matrix, list(image.shape), align_corners=False)
        return functional.grid_sample(image, grid, "nearest", "reflection", align_corners=False)

    return transform


@dataclass
class Search:
    """One attack on one photo. `judge` is for scoring the result, and tells the attacker nothing else."""

    model: Remote | Local
    judge: Local
    photo: torch.Tensor
    eps: float
    budget: int
    succeeded: bool = False

    def __post_init__(self) -> None:
        self.label = self.judge.ask(self.photo)[0]
        self.best = self.eps * torch.randn(1, 3, 1, self.photo.shape[3]).sign().expand_as(self.photo)

    @property
    def running(self) -> bool:
        return not self.succeeded and self.model.queries < self.budget

    def loss(self, change: torch.Tensor, transform: Transform = torch.clone) -> float | None:
        """The confidence in the right label, negated for a wrong one, or None after a rejection."""
        if (
            not self.running
            or (answer := self.model.ask(transform((self.photo + change).clamp(0, 1)))) is None
        ):
            return None
        if answer[0] == self.label:
            return answer[1]
        self.succeeded = self.judge.ask(transform(self.photo))[0] == self.label
        return -answer[1]

    def candidate(self) -> torch.Tensor:
        size = self.photo.shape[3]
        side = round(size * np.sqrt(0.3 / 2 ** (3 * self.model.queries / self.budget)))
        top, left = torch.randint(size - side, (2,)).tolist()
        change = self.best.clone()
        change[..., top : top + side, left : left + side] = self.eps * torch.randn(3, 1, 1).sign()
        return change


def plain(search: Search) -> None:
    lowest, rejected = search.loss(search.best) or 1, 0
    while search.running and rejected < PATIENCE:
        loss = search.loss(candidate := search.candidate())
        rejected = rejected + 1 if loss is None else 0
        if loss is not None and loss < lowest:
            search.best, lowest = candidate, loss


def adapting(search: Search, strength: float) -> None:
    while search.running:
        transform, candidate = random_transform(strength), search.candidate()
        old = search.loss(search.best, transform)
        new = None if old is None else search.loss(candidate, transform)
        if old is None or new is None:
            strength = min(0.4, 1.3 * strength)
        elif new < old:
            search.best = candidate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=30)
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--eps", type=float, default=8 / 255)
    parser.add_argument("--strength", type=float, default=0.15, help="of the first transforms")
    args = parser.parse_args()
    attackers: dict[str, Callable[[Search], None]] = {
        "no monitor": plain,
        "rejected": plain,
        "adapting": partial(adapting, strength=args.strength),
    }
    with TemporaryDirectory() as root:
        detector = plain_detector(folder := Path(root, "detector"))
        photos = torch.from_numpy(detector.read(list(find_files([args.photos]))[: args.images])) / 255
        for name, attacker in attackers.items():
            results = []
            with serving(folder, "--reject-duplicates") as server:  # a new one, which remembers no photo
                for seed, photo in enumerate(photos):
                    torch.manual_seed(seed)
                    with closing(Remote(server)) as remote:
                        model = Local(detector) if name == "no monitor" else remote
                        attacker(
                            search := Search(model, Local(detector), photo[None], args.eps, args.queries)
                        )
                    results.append((search.succeeded, model.queries, model.rejections))
            succeeded, queries, rejections = np.array(results).T
            unnoticed = (succeeded & (rejections == 0)).sum()
            print(
                f"{name}: {succeeded.sum()} of {len(photos)} succeed, {unnoticed} "
                f"of them unnoticed; {(rejections > 0).sum()} noticed; {rejections.sum()} of {queries.sum()} "
                f"queries rejected; successes took {sorted(queries[succeeded == 1].tolist())}",
                flush=True,
            )


if __name__ == "__main__":
    main()
