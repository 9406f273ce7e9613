"""Each detector's time against the bare passes, by batch and by image. Needs the `benchmarks` extra."""

import argparse
from collections.abc import Callable
from functools import partial

import torch

import bater
from bater.data.store import EVALUATION, ImageTable
from bater.models.model import Model
from bater.studies.defences.predictive import first_images
from benchmarks.outside import POOLINGS, Scorer, Trial, tune_all
from benchmarks.timing import in_turns
from benchmarks.variants import changed_settings
from stages import paths

BATCH, ROUNDS, SINGLE_ROUNDS, TUNING_IMAGES = 128, 15, 101, 50
BARE = "bare passes"


def library_scan(ensemble: Model, trial: Trial, score: Scorer) -> Callable[[torch.Tensor], object]:
    """A scan with another library's detector, which reads its layer from the classifier's own passes."""
    readout = trial.readout

    def scan(images: torch.Tensor) -> object:
        outputs = ensemble.observe(images, [readout.layer])[1][readout.layer]
        return score(
            POOLINGS[readout.pooling](readout.layer)(
                outputs if readout.passes == "mean" else outputs[:, :1], {}
            )
        )

    return scan


@torch.no_grad()
def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    own, settings = bater.load(paths.DETECTOR, device="cpu"), changed_settings({})
    ensemble = own.classifier
    scans: dict[str, Callable[[torch.Tensor], object]] = {
        BARE: lambda images: [member(images) for member in ensemble.passes]
    }
    scans[f"`{own.description.method}` ({', '.join(own.description.layers)})"] = own.scan
    for name, (trial, score) in tune_all(ensemble, paths.ATTACKS, settings, TUNING_IMAGES).items():
        scans[f"{name} ({trial.readout.layer})"] = library_scan(ensemble, trial, score)

    images, _ = first_images(ImageTable(paths.images("clean")), EVALUATION, BATCH, ensemble.device)
    many, one = (
        in_turns({name: partial(scan, batch) for name, scan in scans.items()}, rounds)
        for batch, rounds in ((images, ROUNDS), (images[:1], SINGLE_ROUNDS))
    )
    print(
        f"\n{len(ensemble.passes)} passes take {many[BARE] / len(images) * 1e6:.0f} us an image in a batch\n"
    )
    print(f"| detector | a batch of {len(images)} | one image | its latency |\n|---|---|---|---|")
    for name in scans:
        ratios = f"{many[name] / many[BARE]:.2f}x | {one[name] / one[BARE]:.2f}x"
        print(f"| {name} | {ratios} | {one[name] * 1e3:.1f} ms |")


if __name__ == "__main__":
    main()
