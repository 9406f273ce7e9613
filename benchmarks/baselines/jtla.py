"""JTLA under its authors' protocol, and then with one change at a time towards ours.

Run in a project that has its network and its FGSM, PGD and C&W images.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import StratifiedKFold

from bater.core.devices import seeded
from bater.core.seeds import step_rng
from bater.data.arrays import to_unit_range
from bater.data.store import CALIBRATION, EVALUATION, ImageTable, without_images
from bater.detectors.features import FeatureTables, mark_adversarial
from bater.detectors.fitting import FittingSplit, fit_regression
from bater.detectors.methods import method_named
from bater.detectors.sampling import sampled_layers, stored_projections
from bater.evaluation.metrics import CLEAN
from bater.evaluation.paper.trials import with_detector
from bater.evaluation.roc import detection_metrics
from bater.features.references import choose_references
from bater.features.sampler import References, Sample, Sampler
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from benchmarks.authors.attacks import cw_from_black
from benchmarks.baselines.first_success import early_pgd, least_fgsm
from benchmarks.variants import changed_settings
from stages import paths
from stages.network import trained_network

FOLDS = 5
AUTHORS_SCORE = "/jtla@k=x1,layers=all,tail=authors"
OUR_ATTACKS, THEIR_ATTACKS = ("cw", "fgsm", "pgd"), ("cw", "least_fgsm", "early_pgd")
# Of the deterministic CIFAR-10 network in the BATer paper.
PUBLISHED_ACCURACY = 0.9334
_ROWS_AT_ONCE = 128

Change = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Sampled:
    """A set of images: a row for each, and their sample."""

    rows: pd.DataFrame
    sample: Sample

    def __getitem__(self, keep: np.ndarray) -> "Sampled":
        summaries = {column: values[keep] for column, values in self.sample.summaries.items()}
        return Sampled(self.rows.iloc[keep], Sample(self.sample.log_probabilities[keep], summaries))


@torch.no_grad()
def sampled(
    sampler: Sampler, table: ImageTable, keep: np.ndarray | None = None, attack: Change | None = None
) -> Sampled:
    frames, samples, device = [], [], sampler.ensemble.device
    for rows in table.batches(_ROWS_AT_ONCE, keep):
        images, frame = to_unit_range(table.pixels(rows), device), without_images(rows).to_pandas()
        if attack is not None:
            clean, images = (
                images,
                attack(images, torch.tensor(frame["label"].to_numpy(), device=device).long()),
            )
            frame["linf"] = (images - clean).abs().flatten(1).amax(1).cpu().numpy()
        samples.append(sample := sampler(images))
        confidence, predicted = (each.cpu().numpy() for each in sample.log_probabilities.exp().max(1))
        frames.append(frame.assign(predicted=predicted, confidence=confidence))
    summaries = {
        column: torch.cat([each.summaries[column] for each in samples]) for column in samples[0].summaries
    }
    whole = Sample(torch.cat([each.log_probabilities for each in samples]), summaries)
    return Sampled(pd.concat(frames, ignore_index=True), whole)


@dataclass(frozen=True)
class Variant:
    """One of the two JTLA methods, with the layers that it reads."""

    settings: Settings
    layers: list[str]

    def features(self, known: Sampled, sets: Mapping[str, Sampled]) -> dict[str, pd.DataFrame]:
        """Each set's rows and features, with `known` as the references."""
        labels = torch.tensor(known.rows["label"].to_numpy(), device=known.sample.predicted.device)
        kind = method_named(self.settings.detector.name)
        method = kind(References(labels, known.sample.summaries), self.layers, self.settings.features)

        def frames(images: Sampled) -> Iterator[pd.DataFrame]:
            for start in range(0, len(images.rows), _ROWS_AT_ONCE):
                part = images[np.arange(len(images.rows))[start : start + _ROWS_AT_ONCE]]
                found = {name: values.cpu().numpy() for name, values in method.features(part.sample).items()}
                yield pd.concat([part.rows, pd.DataFrame(found, part.rows.index)], axis=1)

        return {name: pd.concat(frames(images)) for name, images in sets.items() if len(images.rows)}

    def cross_fitted(self, held_out: Sampled, sets: Mapping[str, Sampled]) -> dict[str, pd.DataFrame]:
        """The same, where an image's references are the held-out images outside its source's fold."""
        folds = []
        for known, asked in StratifiedKFold(FOLDS).split(held_out.rows, held_out.rows["label"]):
            sources = held_out.rows["source"].iloc[asked]
            parts = {
                name: each[np.flatnonzero(each.rows["source"].isin(sources))] for name, each in sets.items()
            }
            folds.append(self.features(held_out[known], parts))
        return {name: pd.concat([fold[name] for fold in folds if name in fold]) for name in sets}

    def report(
        self, title: str, features: Mapping[str, pd.DataFrame], attacks: tuple[str, ...], tuned: bool = False
    ) -> None:
        """Print each attack's AUC on the evaluation split, by the authors' score or by the tuned method."""
        tables = FeatureTables(
            features[CLEAN],
            {name: features[name] for name in attacks if name in features},
            dict.fromkeys(self.layers, 1),
        )
        regression = fit_regression(FittingSplit(tables, self.settings.detector)) if tuned else None
        score = regression.score_rows if regression else lambda rows: rows[AUTHORS_SCORE].to_numpy()
        split = tables.split(EVALUATION)
        print(title, *(regression.features if regression else []))
        for name, attacked in split.attacked.items():
            print(f"  {name}: {self._aucs(split.clean, attacked, score)}", flush=True)

    def _aucs(
        self, clean: pd.DataFrame, attacked: pd.DataFrame, score: Callable[[pd.DataFrame], np.ndarray]
    ) -> str:
        def auc(negatives: pd.DataFrame) -> list[float]:
            sources = pd.Index(negatives["source"]).get_indexer(pd.Index(attacked["source"]))
            rng, resamples = step_rng(self.settings.seed, "baselines/jtla"), self.settings.evaluate.resamples
            found = detection_metrics(score(negatives), score(attacked), sources, resamples, rng)
            return [
                np.nan if (value := found[f"auc{end}"]) is None else value for end in ("", "_low", "_high")
            ]

        correct = clean["predicted"] == clean["label"]
        on_all, on_correct = auc(clean), auc(clean[correct])
        # An AUC is a mean over the negatives, so it is linear in the share of them that are misclassified.
        reweighted = on_correct[0] + (on_all[0] - on_correct[0]) * (1 - PUBLISHED_ACCURACY) / (
            1 - correct.mean()
        )
        return (
            "{:.3f} ({:.3f} to {:.3f}); correct negatives only {:.3f} ({:.3f} to {:.3f}); ".format(
                *on_all, *on_correct
            )
            + f"negatives reweighted to accuracy {PUBLISHED_ACCURACY} {reweighted:.3f}"
        )


def successes(attacked: Sampled, clean: Sampled) -> Sampled:
    rows = mark_adversarial(attacked.rows, clean.rows)
    return Sampled(rows, attacked.sample)[np.flatnonzero(rows["adversarial"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000, help="to attack; a quarter for C&W from black")
    flags = parser.parse_args()
    train, clean = ImageTable(paths.images("train")), ImageTable(paths.images(CLEAN))
    # As many training images as the held-out folds give.
    per_class = len(clean) * (FOLDS - 1) // FOLDS // len(clean.info.classes)
    settings = changed_settings({"references.per_class": per_class})
    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    npp, pooled = (
        Variant(own, sampled_layers(ensemble, own.detector))
        for own in (with_detector(settings, name) for name in ("jtla_npp", "jtla"))
    )
    summaries = [
        summary
        for variant in (npp, pooled)
        for summary in method_named(variant.settings.detector.name).summaries(variant.layers, settings.sample)
    ]
    projections = stored_projections(ensemble, train, npp.settings)
    print(
        "NPP:", {name: tuple(axes.shape) for name, axes in projections.items() if name.endswith("npp_axes")}
    )
    sampler = Sampler(ensemble, summaries, projections)
    held_out = sampled(sampler, clean)
    attacked = {name: sampled(sampler, ImageTable(paths.images(name))) for name in OUR_ATTACKS}
    theirs = {
        "least_fgsm": partial(least_fgsm, ensemble),
        "early_pgd": partial(early_pgd, ensemble, eps=settings.attack.eps),
    }
    with seeded(settings.seed, "baselines/jtla/attacks", ensemble.device):
        attacked |= {
            name: sampled(sampler, clean, clean.first(EVALUATION, flags.images), attack)
            for name, attack in theirs.items()
        }
    dark = torch.enable_grad()(partial(cw_from_black, ensemble, steps=100))
    attacked["cw_from_black"] = sampled(sampler, clean, clean.first(EVALUATION, flags.images // 4), dark)
    sets = {CLEAN: held_out[np.flatnonzero(held_out.rows["side"] != CALIBRATION)]}
    sets |= {name: successes(images, held_out) for name, images in attacked.items()}
    for name, images in sets.items():
        rows = images.rows[images.rows["side"] == EVALUATION]
        accuracy, medians = (
            (rows["predicted"] == rows["label"]).mean(),
            rows.filter(["confidence", "linf"]).median(),
        )
        print(f"{name}: {len(rows)} images, accuracy {accuracy:.4f}, medians {medians.round(4).to_dict()}")

    sets = {name: images for name, images in sets.items() if len(images.rows)}
    features = npp.cross_fitted(held_out, sets)
    npp.report("1. the authors' protocol", features, THEIR_ATTACKS)
    npp.report("1, with the C&W of BATer's authors:", features, ("cw_from_black",))
    npp.report("2. with our attacks", features, OUR_ATTACKS)
    npp.report("2, tuned:", features, OUR_ATTACKS, tuned=True)
    known, sets = (
        sampled(sampler, train, choose_references(train.column("label"), per_class)),
        {name: sets[name] for name in (CLEAN, *OUR_ATTACKS)},
    )
    features = npp.features(known, sets)
    npp.report("3. with training images as references", features, OUR_ATTACKS)
    npp.report("3, tuned, which is jtla_npp:", features, OUR_ATTACKS, tuned=True)
    features = pooled.features(known, sets)
    pooled.report("4. with pooled layers in place of NPP", features, OUR_ATTACKS)
    pooled.report("5. tuned, which is jtla:", features, OUR_ATTACKS, tuned=True)


if __name__ == "__main__":
    main()
