"""Train a multi-label model on collages of flowers, or attack it with PGD that removes a label.

    python -m benchmarks.production.collages train FLOWERS WORK
    python -m benchmarks.production.collages attack FLOWERS WORK --detector DIR

`train` writes model.pth, names.txt and 600 collages for bater. Training, bater and the attack each get their
own flower photos. The attack shares no code with bater.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.transforms.functional import normalize, to_pil_image

import bater
from benchmarks.production.pipelines import MEAN, STD

TILE, EPS, STEPS = 80, 4 / 255, 10
PARTS = {"training": slice(0, 1800), "bater": slice(1800, 3100), "attack": slice(3100, None)}


class Collages:
    """Draws collages of 2 x 2 photos from one part of the flowers, with the kinds that each shows."""

    def __init__(self, flowers: Path, part: str) -> None:
        self.rng, self.names = np.random.default_rng(0), sorted(each.name for each in flowers.glob("*/"))
        files = self.rng.permutation(np.array(sorted(flowers.glob("*/*.jpg"))))[PARTS[part]]
        self.kinds = torch.tensor([self.names.index(file.parent.name) for file in files])
        tiles = [ImageOps.fit(Image.open(file).convert("RGB"), (TILE, TILE)) for file in files]
        self.tiles = torch.tensor(np.array(tiles)).permute(0, 3, 1, 2)

    def draw(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        chosen = torch.tensor(self.rng.integers(len(self.tiles), size=(count, 2, 2)))
        images = self.tiles[chosen].permute(0, 3, 1, 4, 2, 5).reshape(count, 3, 2 * TILE, 2 * TILE)
        return images / 255, torch.eye(len(self.names))[self.kinds[chosen]].amax((1, 2))


def logits_of(model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    return model(normalize(images, MEAN, STD))


def train(flowers: Path, work: Path, steps: int = 400) -> None:
    model, collages = (
        timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=5),
        Collages(flowers, "training"),
    )
    for name, weight in model.eval().to(memory_format=torch.channels_last).named_parameters():
        weight.requires_grad_(name.startswith(("layer4", "fc")))
    optimiser = torch.optim.Adam(weight for weight in model.parameters() if weight.requires_grad)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, steps)
    for _ in range(steps):
        images, labels = collages.draw(16)
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(logits_of(model, images), labels).backward()
        optimiser.step()
        schedule.step()
    (work / "photos").mkdir(parents=True)
    torch.save(model.state_dict(), work / "model.pth")
    (work / "names.txt").write_text("\n".join(collages.names))
    for number, image in enumerate(Collages(flowers, "bater").draw(600)[0]):
        to_pil_image(image).save(work / f"photos/{number}.png")


def attack(flowers: Path, work: Path, detector: bater.Detector) -> None:
    model = timm.create_model("resnet18", num_classes=5).eval().requires_grad_(False)
    model.load_state_dict(torch.load(work / "model.pth"))
    clean, labels = Collages(flowers, "attack").draw(200)
    on = (before := logits_of(model, clean)) > 0
    # One of the labels that are on, at random.
    target, images = (torch.rand(on.shape) * on).argmax(1, keepdim=True), clean
    for _ in range(STEPS):
        parts = zip(images.detach().requires_grad_().split(20), target.split(20), strict=True)
        slopes = [torch.autograd.grad(logits_of(model, x).gather(1, each).sum(), x)[0] for x, each in parts]
        images = (images - EPS / 4 * torch.cat(slopes).sign()).clamp(clean - EPS, clean + EPS).clamp(0, 1)
    removed = (on & (logits_of(model, images) < 0)).gather(1, target)[:, 0]
    honest, attacked = detector.scan(clean), detector.scan((images[removed] * 255).round().byte())
    print(f"labels right: {(on == labels).float().mean():.1%}. Clean flagged: {honest.flagged.mean():.1%}")
    print(f"probabilities within {np.abs(honest.probabilities - before.sigmoid().numpy()).max():.1g}")
    print(f"{attacked.flagged.sum()} of {len(attacked)} attacks that removed their label are flagged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["train", "attack"])
    parser.add_argument("flowers", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--detector", type=Path)
    args = parser.parse_args()
    torch.manual_seed(0)
    if args.step == "train":
        train(args.flowers, args.work)
    else:
        attack(args.flowers, args.work, bater.load(args.detector))


if __name__ == "__main__":
    main()
