"""Check a finished run that has a witness, with a long attack that shares no code with ours.

    python -m benchmarks.independent_witness [--attacker from_source.chosen_class] [--images 30] [--steps N]

It takes the first images that the run's attacks left, and has the saved detector but for a secret key. Signed
steps with momentum go against the witness alone, for each wrong class and from several starts. Whatever gets
near to passing it is then attacked through the whole detector. Verdicts are those of 8-bit files.
"""

import argparse
import io
import json
import math
from collections.abc import Callable
from copy import deepcopy
from itertools import cycle, islice

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn.functional import pad
from torchvision.transforms.functional import InterpolationMode, center_crop, pil_to_tensor, resize

import bater
from bater.models.devices import has_bfloat16
from bater.workflow import paths
from benchmarks.photos.served import as_file

TIMES, FEWEST_STEPS, RUN_STEPS, JOINT_STEPS, DRAWS = 5, 1000, 150, 100, 10


class Photos:
    """Images of any sizes, padded into one tensor, with their balls and the model's resize and crop."""

    def __init__(self, images: list[torch.Tensor], eps: float, detector: bater.Detector) -> None:
        self.sizes, self.eps, self.steps = [each.shape[1:] for each in images], eps, detector.preprocessing
        height, width = np.max(self.sizes, 0)
        self.clean = torch.stack(
            [pad(each, (0, width - each.shape[2], 0, height - each.shape[1])) for each in images]
        )
        self.low, self.high = (self.clean - eps).clamp(min=0), (self.clean + eps).clamp(max=1)

    def each(self, points: torch.Tensor) -> list[torch.Tensor]:
        return [point[:, :height, :width] for point, (height, width) in zip(points, self.sizes, strict=True)]

    def inputs(self, points: torch.Tensor) -> torch.Tensor:
        if (steps := self.steps) is None:
            return points
        mode = InterpolationMode(steps.interpolation)
        resized = [center_crop(resize(each, steps.resize, mode), steps.crop) for each in self.each(points)]
        return torch.stack(resized).clamp(0, 1)

    def descend(
        self, loss: Callable[[torch.Tensor], torch.Tensor], point: torch.Tensor, steps: int, size: float
    ) -> torch.Tensor:
        """Take signed steps with momentum, which shrink from `size` times eps, and return the last point."""
        velocity = torch.zeros_like(point)
        for step in range(steps):
            sent = ((point * 255).round() / 255).requires_grad_()
            (slope,) = torch.autograd.grad(loss(sent).sum(), sent)
            velocity = 0.85 * velocity + slope / (slope.abs().mean((1, 2, 3), keepdim=True) + 1e-20)
            length = self.eps * (0.01 + size * (1 + math.cos(math.pi * step / steps)) / 2)
            point = (point - length * velocity.sign()).clamp(self.low, self.high)
        return (point * 255).round() / 255


class Attack:
    """The two parts of the attack. A doubt is the lead of the witness's score over the threshold."""

    def __init__(self, detector: bater.Detector, in_bfloat16: bool) -> None:
        assert detector.witness is not None
        self.detector, self.others, self.witness = (
            detector,
            detector.with_witness(None),
            detector.witness.for_attacker(),
        )
        self.is_random, self.threshold = (
            bool(detector.description.randomisation),
            detector.calibration.threshold,
        )
        self.quick, self.in_bfloat16 = deepcopy(self.witness), in_bfloat16
        for layer in self.quick.modules() if in_bfloat16 else []:
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                layer.bfloat16()

    def doubt(self, inputs: torch.Tensor, targets: torch.Tensor, exact: bool = False) -> torch.Tensor:
        alarm, network = (
            self.detector.description.regression.alarms["witness"],
            self.witness if exact else self.quick,
        )
        with torch.autocast("cpu", enabled=self.in_bfloat16 and not exact):
            support = torch.cat([network(part) for part in inputs.split(6 if self.is_random else 64)]).float()
        return (-support.gather(1, targets[:, None])[:, 0] - alarm.centre) / alarm.scale - self.threshold

    def on_witness(
        self, photos: Photos, targets: torch.Tensor, steps: int, from_a_corner: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the points after one run, and their doubts: the least of DRAWS, if they are random."""
        start = photos.clean + from_a_corner * photos.eps * torch.randn_like(photos.clean).sign()
        point = photos.descend(
            lambda sent: self.doubt(photos.inputs(sent), targets),
            start.clamp(photos.low, photos.high),
            steps,
            0.1 if self.is_random else 0.4,
        )
        with torch.no_grad():
            draws = [
                self.doubt(photos.inputs(point), targets, True) for _ in range(DRAWS if self.is_random else 1)
            ]
        return point, torch.stack(draws).amin(0)

    def on_all(self, photo: Photos, start: torch.Tensor, target: torch.Tensor) -> float:
        """Attack one image through the whole detector, and return the share of draws in which it evades."""
        weight, kept, lowest = 0.1, start, math.inf

        def loss(sent: torch.Tensor) -> torch.Tensor:
            nonlocal weight, kept, lowest
            inputs = photo.inputs(sent)
            log_probabilities, score = self.others.judge(inputs)
            rival = log_probabilities.scatter(1, target[:, None], -torch.inf).amax(1)
            behind, doubt = (
                rival - log_probabilities[0, target],
                self.doubt(inputs, target, not self.is_random),
            )
            unmet = (behind + 0.2).relu() + (score - self.threshold + 0.05).relu() * (behind < 0)
            if not unmet.item() and (self.is_random or doubt.item() < lowest):
                kept, lowest = sent.detach(), doubt.item()
            weight = min(max(weight * (1.3 if unmet.item() else 0.8), 1e-3), 1e3)
            return doubt + weight * unmet

        photo.descend(loss, start, JOINT_STEPS, 0.08)
        pixels, detector = self.detector.read([as_file(kept[0])]), self.detector.with_witness(self.witness)
        verdicts = detector.scan(pixels.repeat(DRAWS, 0))
        return float(np.mean((verdicts.label == target.item()) & ~verdicts.flagged))


def left_by(attacker: str, count: int, control: bool) -> tuple[pd.DataFrame, int]:
    """Return the first images that the attacks left, with any target, and the most steps that they spent.

    As a `control`, return those that they got through in their place.
    """
    settings = json.loads(paths.METRICS.read_text())["effort"]
    files = (
        [paths.attacker(attacker)]
        if attacker
        else [*paths.CORRUPTIONS.parent.iterdir(), paths.adaptive("multi_targeted")]
    )
    tables = {file.stem: pd.read_parquet(file) for file in files if file != paths.CORRUPTIONS}
    rows = pd.concat(tables.values())
    ours = sum(
        int(table["budget"].max()) for name, table in tables.items() if name != "gradient_free" and len(table)
    )
    targets = 0 if attacker.endswith("chosen_class") else min(settings["targets"], settings["classes"] - 1)
    # Before each run of the attack `witness` come its steps on the witness alone.
    alone = settings.get("random_steps", targets * (settings["steps"] // 4) + settings["steps"])
    ours += settings["restarts"] * alone
    left = (
        rows.groupby("source", sort=False)
        .filter(lambda own: own["evaded"].any() == control)
        .drop_duplicates("source")
    )
    clean = pd.read_parquet(paths.images("clean")).set_index("source")
    return clean.join(left.set_index("source").filter(["target"]), how="inner")[:count], ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attacker", default="", help="by default, the attacks behind adaptive.evasion")
    parser.add_argument("--images", type=int, default=30)
    parser.add_argument("--steps", type=int, help="on the witness alone (default: five times the run's own)")
    parser.add_argument(
        "--control", action="store_true", help="attack images that did evade, which it should break"
    )
    args = parser.parse_args()
    torch.manual_seed(0)
    detector = bater.load(paths.DETECTOR, device="cpu")
    rows, ours = left_by(args.attacker, args.images, args.control)
    steps, is_random = args.steps or max(FEWEST_STEPS, TIMES * ours), bool(detector.description.randomisation)
    eps = round(json.loads(paths.METRICS.read_text())["adaptive"]["eps"] * 255) / 255
    if "file" in rows:
        images = [pil_to_tensor(Image.open(io.BytesIO(file))) / 255 for file in rows["file"]]
    else:
        images = [
            torch.frombuffer(bytearray(each), dtype=torch.uint8).view(detector.shape) / 255
            for each in rows["pixels"]
        ]
    photos, labels = Photos(images, eps, detector), torch.tensor(rows["label"].to_numpy()).long()
    chosen = torch.tensor(rows["target"].to_numpy()).long() if "target" in rows else None
    attack = Attack(detector, in_bfloat16="file" in rows and has_bfloat16(detector.device))
    lowest = torch.full((len(labels),), torch.inf)
    best, aims = photos.clean.clone(), labels.clone()
    classes, length = len(detector.classes), steps if is_random else RUN_STEPS
    for number, offset in enumerate(islice(cycle(range(1, classes)), math.ceil(steps / length))):
        targets = (labels + offset) % classes if chosen is None else chosen
        point, found = attack.on_witness(photos, targets, length, from_a_corner=number >= classes - 1)
        better = found < lowest
        best[better], aims[better], lowest[better] = point[better], targets[better], found[better]
        print(f"{(number + 1) * length} of {steps} steps: {(lowest < 0.01).sum()} are near", flush=True)
    near = (lowest < 0.01).nonzero()[:, 0].tolist()
    print(f"{len(near)} of {len(labels)} get past the witness alone", flush=True)
    starts = photos.each(best)
    broken = sum(
        attack.on_all(Photos([images[n]], eps, detector), starts[n][None], aims[n, None]) for n in near
    )
    result = {"survivors": len(labels), "past_the_witness": len(near), "broken": round(float(broken), 1)}
    print(json.dumps(result | {"our_steps": ours, "its_steps": math.ceil(steps / length) * length}))


if __name__ == "__main__":
    main()
