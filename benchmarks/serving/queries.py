"""How soon the server notices Square and HopSkipJump, and how many clean photos the monitor takes for such.

python -m benchmarks.serving.queries PHOTOS --clean PHOTOS FLOWERS
"""

import argparse
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import foolbox
import numpy as np
import torch
import torchattacks

from bater.deploy.inputs import find_files
from bater.deploy.monitor import Monitor
from bater.detectors.detector import Detector
from bater.runtime.verdicts import Verdicts
from benchmarks.serving.process import serving
from benchmarks.serving.remote import Remote, plain_detector

MOST_QUERIES = 20


class StopAttackError(Exception):
    """The attack has been noticed, or has used its queries."""


class RemoteModel(torch.nn.Module):
    """The server as a model for attack libraries. The one logit above 0 is its label's confidence."""

    def __init__(self, remote: Remote, classes: int) -> None:
        super().__init__()
        self.remote = remote
        self.zeros = torch.nn.Parameter(torch.zeros(1, classes), requires_grad=False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.remote.queries == MOST_QUERIES or (answer := self.remote.ask(images)) is None:
            raise StopAttackError
        logits = self.zeros.clone()
        logits[0, answer[0]] = answer[1]
        return logits


def square(model: RemoteModel, image: torch.Tensor, label: torch.Tensor, seed: int) -> None:
    torchattacks.Square(model, eps=0.05, seed=seed)(image, label)


def hop_skip_jump(model: RemoteModel, image: torch.Tensor, label: torch.Tensor, seed: int) -> None:
    torch.manual_seed(seed)
    wrapped = foolbox.PyTorchModel(model, (0, 1), "cpu")
    foolbox.attacks.HopSkipJumpAttack().run(wrapped, image, label)


def judge_attacks(detector: Detector, folder: Path, files: list[Path], count: int) -> None:
    """Each attack has a photo of its own, or one would give the other away."""
    attacks = [square, hop_skip_jump]
    if len(files) < count * len(attacks):
        raise SystemExit(f"{count} attacks of each kind need {count * len(attacks)} photos.")
    with serving(folder, "--reject-duplicates") as server:
        for first, attack in enumerate(attacks):
            noticed_at, missed = Counter[int](), []
            for seed, file in enumerate(files[first :: len(attacks)][:count]):
                image = torch.from_numpy(detector.read([file])) / 255
                with closing(Remote(server)) as remote, suppress(StopAttackError):
                    model = RemoteModel(remote, len(detector.classes)).eval()
                    attack(model, image, detector.classifier(image).argmax(1), seed)
                if remote.rejections:
                    noticed_at[remote.queries] += 1
                else:
                    missed.append(f"{file.name} in {remote.queries} queries")
            print(f"{attack.__name__}: {noticed_at.total()} of {count} noticed", end="")
            print(f", by query {dict(sorted(noticed_at.items()))}; missed {missed}", flush=True)


def judge_clean(detector: Detector, files: list[Path], salts: int) -> None:
    monitors = [Monitor(detector) for _ in range(salts)]
    found = Counter[Path]()
    for start in range(0, len(files), 16):
        batch = files[start : start + 16]
        images = torch.from_numpy(detector.read(batch)) / 255
        unused = Verdicts(*np.zeros((7, len(batch))))  # near duplicates depend on the pixels alone
        for monitor in monitors:
            found.update(batch[n] for n in np.flatnonzero(monitor.observe(images, unused).near_duplicate))
    print(f"clean: {[monitor.near_duplicates for monitor in monitors]} of {len(files)}, by salt")
    for file, times in found.most_common(10):
        print(f"  {file}, under {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the photos to attack")
    parser.add_argument("--attacks", type=int, default=500, help="of each kind")
    parser.add_argument("--clean", type=Path, nargs="*", default=[], help="folders of distinct photos")
    parser.add_argument("--salts", type=int, default=3, help="how many monitors see the clean photos")
    args = parser.parse_args()
    with TemporaryDirectory() as root:
        detector = plain_detector(folder := Path(root, "detector"))
        judge_attacks(detector, folder, list(find_files([args.photos])), args.attacks)
        judge_clean(detector, list(find_files(args.clean)), args.salts)


if __name__ == "__main__":
    main()
