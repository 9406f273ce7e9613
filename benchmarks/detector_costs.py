"""The time of the project's detector against the bare passes, by batch and by image."""

import argparse
from collections.abc import Callable
from functools import partial

import torch

import bater
from bater.data.store import EVALUATION, ImageTable
from bater.models.model import Model
from bater.studies.defences.predictive import first_images
from bater.workflow import paths
from benchmarks.outside import Scorer, Trial, sampler_of, tune_all
from benchmarks.timing import in_turns
from benchmarks.variants import changed_settings

BATCH, ROUNDS, SINGLE_ROUNDS, TUNING_IMAGES = 128, 15, 101, 50
BARE = "bare passes"


def library_scan(model: Model, trial: Trial, score: Scorer) -> Callable[[torch.Tensor], object]:
    """Return a scan by another library's detector, which reads a layer of the classifier's own passes."""
    sampler = sampler_of(model, [trial.readout])
    return lambda images: score(sampler(images).summaries[trial.readout.column])


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", action="store_true", help="also time ART and pytorch-ood")
    libraries = parser.parse_args().libraries
    torch.set_num_threads(1)
    own, settings = bater.load(paths.DETECTOR, device="cpu"), changed_settings({})
    model = own.classifier
    scans: dict[str, Callable[[torch.Tensor], object]] = {
        BARE: lambda images: [member(images) for member in model.predictors]
    }
    scans[f"`{own.description.method}` ({', '.join(own.description.layers)})"] = own.scan
    tuned = tune_all(model, settings.attack.names, settings, TUNING_IMAGES) if libraries else {}
    for name, (trial, score) in tuned.items():
        scans[f"{name} ({trial.readout.layer})"] = library_scan(model, trial, score)

    images, _ = first_images(ImageTable(paths.images("clean")), EVALUATION, BATCH, model.device)
    many, one = (
        in_turns({name: partial(scan, batch) for name, scan in scans.items()}, rounds)
        for batch, rounds in ((images, ROUNDS), (images[:1], SINGLE_ROUNDS))
    )
    print(
        f"\n{len(model.predictors)} passes take {many[BARE] / len(images) * 1e6:.0f} us an image in a batch\n"
    )
    print(f"| detector | a batch of {len(images)} | one image | its latency |\n|---|---|---|---|")
    for name in scans:
        ratios = f"{many[name] / many[BARE]:.2f}x | {one[name] / one[BARE]:.2f}x"
        print(f"| {name} | {ratios} | {one[name] * 1e3:.1f} ms |")


if __name__ == "__main__":
    main()
