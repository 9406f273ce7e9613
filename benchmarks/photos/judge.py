"""Judge saved detectors on the folders that `attack` wrote, and on harmless images."""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from io import BytesIO
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageFilter

import bater
from benchmarks.photos.attack import UNSEEN
from benchmarks.photos.rivals import auc, fit_rivals
from benchmarks.photos.served import MODEL, load_model, transform_of
from benchmarks.photos.unusual import UNUSUAL
from stages.runner import keep_freed_memory

_BATCH = 32


def jpeg(photo: Image.Image) -> Image.Image:
    photo.save(file := BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def noise(photo: Image.Image, deviation: float) -> Image.Image:
    pixels = np.asarray(photo)
    noisy = np.random.default_rng(pixels.sum()).normal(pixels, deviation)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


CORRUPTIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG at quality 60": jpeg,
    "Gaussian noise of 3/255": partial(noise, deviation=3),
    "Gaussian blur of 1 px": lambda photo: photo.filter(ImageFilter.GaussianBlur(1)),
    "dimming to 70%": lambda photo: ImageEnhance.Brightness(photo).enhance(0.7),
    "a resize to 75%": lambda photo: photo.resize((photo.width * 3 // 4, photo.height * 3 // 4)),
}


def opened(files: Iterable[Path]) -> list[Image.Image]:
    return [Image.open(file).convert("RGB") for file in files]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clean", type=Path, help="photos that fitting never saw")
    parser.add_argument("attacked", type=Path, help="a folder for each attack on them")
    parser.add_argument("detectors", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path, help="of the model, if it is fine-tuned")
    parser.add_argument(
        "--rivals", type=Path, metavar="PROJECT", help="also fit other libraries' detectors there"
    )
    arguments = parser.parse_args()
    keep_freed_memory()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    model = load_model(MODEL, arguments.weights).to(device)
    transform = transform_of(model)
    detectors = {str(path).removesuffix("/models/detector"): bater.load(path) for path in arguments.detectors}

    def inputs(photos: list[Image.Image]) -> torch.Tensor:
        return torch.stack([transform(photo) for photo in photos])

    def answers(photos: list[Image.Image]) -> np.ndarray:
        return (
            torch.cat([model(batch.to(device)).cpu() for batch in inputs(photos).split(_BATCH)])
            .argmax(1)
            .numpy()
        )

    def scan(photos: list[Image.Image]) -> dict[str, bater.Verdicts]:
        return {name: detector.scan(detector.read(photos)) for name, detector in detectors.items()}

    rivals: Callable[[torch.Tensor], dict[str, np.ndarray]] = lambda images: {}  # noqa: E731
    if arguments.rivals:
        rivals = fit_rivals(model, transform.transforms[-1], arguments.rivals)

    files = sorted(arguments.clean.glob("*.jpg"))
    clean = opened(files)
    label = dict(zip((file.stem for file in files), answers(clean), strict=True))
    of_clean, rival_clean = scan(clean), rivals(inputs(clean))
    highest = {
        name: max(of_clean[name].score.max(), each.calibration.scores[-1]) for name, each in detectors.items()
    }
    rows: dict[str, dict[str, float]] = {}
    for folder in sorted(arguments.attacked.iterdir()):
        attack, files = folder.name, sorted(folder.iterdir())
        photos = opened(files)
        fooled = answers(photos) != [label[file.stem] for file in files]
        photos = [photo for photo, succeeded in zip(photos, fooled, strict=True) if succeeded]
        rows[attack] = {"successes": len(photos), "files": len(files)}
        row = rows[attack]
        for name, verdicts in scan(photos).items():
            row |= {
                name: auc(of_clean[name].score, verdicts.score),
                f"{name} caught": verdicts.flagged.mean(),
                f"{name} above all clean": (verdicts.score > highest[name]).mean(),
            }
        row |= {name: auc(rival_clean[name], scores) for name, scores in rivals(inputs(photos)).items()}
    table = pd.DataFrame(rows)
    table = table.assign(unseen_mean=table.filter(UNSEEN).mean(axis=1), mean=table.mean(axis=1))
    print(table.round(4).to_string(), flush=True)

    scans = {"none": of_clean} | {
        name: scan(list(map(corrupt, clean))) for name, corrupt in CORRUPTIONS.items()
    }
    for name, make in UNUSUAL.items():
        scans[name] = scan([make(photo, Random(number)).convert("RGB") for number, photo in enumerate(clean)])
    flagged = {
        change: {name: each.flagged.mean() for name, each in found.items()} for change, found in scans.items()
    }
    print(f"\nShare of {len(clean)} clean photos flagged\n{pd.DataFrame(flagged).T.round(3).to_string()}")


if __name__ == "__main__":
    main()
