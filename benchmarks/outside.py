"""Detectors from other libraries, on this project's network and images. Needs the `benchmarks` extra.

Each is tuned on the fitting split, by its mean AUC over the attacks that our detector may be fitted on:
first the layer and its pooling, then each other option in turn. The sign is tuned throughout.
The libraries are imported where they are used, so that this file imports without them.
"""

import argparse
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import bater
from bater.core.seeds import step_rng
from bater.core.storage import write_json
from bater.data.store import EVALUATION, FIT, ImageTable, without_images
from bater.fitting.plan import choose_references
from bater.fitting.tables import mark_adversarial
from bater.models.layers import resolve_layers
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import to_unit_range
from bater.runtime.rates import detection_metrics
from bater.settings import Settings
from bater.signals.batch import Batch
from bater.signals.sampling import Sampler
from bater.signals.signal import Feature, Sample, Signal, Summary
from bater.studies.baselines.embeddings import pool_to, spread_layers
from bater.workflow import paths
from benchmarks.variants import changed_settings

Scorer = Callable[[torch.Tensor], np.ndarray]
# The most values that each pooling keeps of a layer, though always one for each channel.
POOLINGS = {"channels": 1, "grid": 1024, "none": 16384}


@dataclass(frozen=True)
class Readout:
    """The activations that a detector is given: their layer, their pooling and the passes used."""

    layer: str
    pooling: str
    passes: str = "mean"  # or "first"

    @property
    def column(self) -> str:
        return f"{self.layer}/{self.pooling}_{self.passes}"


class Activations(Signal):
    """Declares each readout as a summary. It has no features, since other libraries compute the scores."""

    title = "activations"
    reads_passes = True

    def __init__(self, readouts: Iterable[Readout]) -> None:
        self.readouts = list(readouts)
        super().__init__([readout.layer for readout in self.readouts])

    def summaries(self) -> dict[str, Summary]:
        def pooled(batch: Batch, readout: Readout) -> torch.Tensor:
            outputs = batch.passes.outputs[readout.layer]
            return pool_to(outputs if readout.passes == "mean" else outputs[:, :1], POOLINGS[readout.pooling])

        return {readout.column: partial(pooled, readout=readout) for readout in self.readouts}

    def features(self, sample: Sample) -> Iterable[Feature]:
        return ()


def sampler_of(model: Model, readouts: Iterable[Readout]) -> Sampler:
    """Return a sampler whose summaries are these readouts."""
    return Sampler({CLASSIFIER: model}, [Activations(readouts)], {})


@dataclass(frozen=True)
class Observed:
    """A set of images: a row for each, and their activations under each readout."""

    rows: pd.DataFrame
    values: dict[Readout, torch.Tensor]


def mahalanobis(known: torch.Tensor, labels: torch.Tensor) -> Scorer:
    from pytorch_ood.detector import Mahalanobis

    # It inverts a nearly singular covariance in the default precision.
    torch.set_default_dtype(torch.float64)
    try:
        detector = Mahalanobis(None).fit_features(known.double(), labels)
    finally:
        torch.set_default_dtype(torch.float32)
    return lambda values: detector.predict_features(values.double()).numpy()


def knn(known: torch.Tensor, labels: torch.Tensor, k: int, normalize: bool) -> Scorer:
    from pytorch_ood.detector import KNN

    detector = KNN(None, k=min(k, len(known)), normalize=normalize).fit_features(known, labels)
    return lambda values: detector.predict_features(values).numpy()


def subset_scanning(known: torch.Tensor, labels: torch.Tensor, scoring_function: str) -> Scorer:
    from art.defences.detector.evasion import SubsetScanningDetector
    from art.estimators.classification import PyTorchClassifier

    # ART reads only a model's top-level layers, and of one pass. So it gets the activations as its input.
    classifier = PyTorchClassifier(
        nn.Sequential(nn.Identity()),
        nn.CrossEntropyLoss(),
        tuple(known.shape[1:]),
        int(labels.max()) + 1,
        preprocessing=None,
        device_type="cpu",
    )
    detector = SubsetScanningDetector(classifier, known.numpy(), 0, scoring_function, verbose=False)

    def score(values: torch.Tensor) -> np.ndarray:
        try:
            return detector.detect(values.numpy())[0]["scores"]
        except ValueError:  # at an image with no p-value under 0.5, where no subset is anomalous
            return (
                np.concatenate([score(half) for half in values.chunk(2)]) if len(values) > 1 else np.zeros(1)
            )

    return score


@dataclass(frozen=True)
class Tool:
    """Another library's detector, with the poolings and options to search over."""

    fit: Callable[..., Scorer]
    poolings: tuple[str, ...]
    options: Mapping[str, Sequence[Any]]  # the search starts from the first of each
    most_known: int | None = None


TOOLS = {
    "pytorch_ood_mahalanobis": Tool(mahalanobis, ("channels", "grid"), {}),
    "pytorch_ood_knn": Tool(
        knn, ("channels", "grid"), {"normalize": (True, False), "k": (1, 5, 20, 50, 200)}
    ),
    "art_subset_scanning": Tool(
        subset_scanning,
        ("channels", "none"),
        {"scoring_function": ("KolmarovSmirnov", "BerkJones", "HigherCriticism")},
        most_known=1000,
    ),
}


@torch.no_grad()
def observe(model: Model, table: ImageTable, keep: np.ndarray, readouts: Iterable[Readout]) -> Observed:
    values: dict[Readout, list[torch.Tensor]] = {readout: [] for readout in readouts}
    sampler, rows = sampler_of(model, values), []
    for batch in table.batches(sampler.batch_size, keep):
        sample = sampler(to_unit_range(table.pixels(batch), model.device))
        rows.append(without_images(batch).to_pandas().assign(predicted=sample.predicted.cpu()))
        for readout, parts in values.items():
            parts.append(sample.summaries[readout.column].cpu())
    return Observed(
        pd.concat(rows, ignore_index=True), {readout: torch.cat(values.pop(readout)) for readout in [*values]}
    )


def observe_split(
    model: Model, attacks: Sequence[str], split: str, most: int, readouts: Sequence[Readout]
) -> tuple[Observed, dict[str, Observed]]:
    """Observe a split's first `most` clean images, and the successes among each attack's first `most`."""
    tables = {name: ImageTable(paths.images(name)) for name in ("clean", *attacks)}
    keep = {name: table.first(split, most) for name, table in tables.items()}
    for name in attacks:  # an attacked image is judged beside its source
        keep["clean"] |= np.isin(tables["clean"].column("source"), tables[name].column("source")[keep[name]])
    clean = observe(model, tables["clean"], keep["clean"], readouts)
    attacked = {}
    for name in (name for name in attacks if keep[name].any()):
        seen = observe(model, tables[name], keep[name], readouts)
        fooled = mark_adversarial(seen.rows, clean.rows)["adversarial"].to_numpy(copy=True)
        if fooled.any():
            attacked[name] = Observed(
                seen.rows[fooled], {readout: seen.values[readout][fooled] for readout in readouts}
            )
    return clean, attacked


@dataclass(frozen=True)
class Trial:
    """One configuration of a detector, with its mean AUC on the fitting split."""

    readout: Readout
    options: dict[str, Any]
    sign: int
    auc: float


def readouts_of(tool: Tool, layers: Sequence[str]) -> list[Readout]:
    return [Readout(*choice) for choice in product(layers, tool.poolings, ("mean", "first"))]


def tune(tool: Tool, known: Observed, clean: Observed, attacked: Sequence[Observed]) -> tuple[Trial, Scorer]:
    labels = torch.tensor(known.rows["label"].to_numpy(), dtype=torch.long)

    def attempt(readout: Readout, options: dict[str, Any]) -> Trial:
        try:
            score = tool.fit(known.values[readout], labels, **options)
        except ValueError as error:
            print(f"  it cannot be fitted on {readout}: {error}")
            return Trial(readout, options, 1, 0.0)
        negatives, *by_attack = (score(images.values[readout]) for images in (clean, *attacked))
        auc = fmean(
            roc_auc_score(
                np.repeat([0, 1], [len(negatives), len(positives)]), np.append(negatives, positives)
            )
            for positives in by_attack
        )
        return Trial(readout, options, 1 if auc >= 0.5 else -1, max(auc, 1 - auc))

    def best_of(*trials: Trial) -> Trial:
        return max(trials, key=lambda trial: trial.auc)

    first = {name: values[0] for name, values in tool.options.items()}
    best = best_of(*(attempt(readout, first) for readout in known.values if readout.passes == "mean"))
    best = best_of(best, attempt(replace(best.readout, passes="first"), first))
    for name, values in tool.options.items():
        best = best_of(best, *(attempt(best.readout, best.options | {name: value}) for value in values[1:]))
    return best, tool.fit(known.values[best.readout], labels, **best.options)


def tune_all(
    model: Model, attacks: Sequence[str], settings: Settings, most: int
) -> dict[str, tuple[Trial, Scorer]]:
    layers = spread_layers({name: model.layer_sizes[name] for name in resolve_layers(model.passes[0], [])})
    readouts = list(
        dict.fromkeys(readout for tool in TOOLS.values() for readout in readouts_of(tool, layers))
    )
    clean, attacked = observe_split(model, attacks, FIT, most, readouts)
    if not attacked:
        raise SystemExit("No attack succeeded on the fitting split, so there is nothing to tune on.")
    train = ImageTable(paths.images("train"))
    references = choose_references(train.column("label"), settings.references.per_class)
    tuned = {}
    for name, tool in TOOLS.items():
        print(f"Tuning {name}", flush=True)
        keep = references & (references.cumsum() <= (tool.most_known or len(train)))
        known = observe(model, train, keep, readouts_of(tool, layers))
        tuned[name] = tune(tool, known, clean, list(attacked.values()))
    return tuned


def evaluate(
    trial: Trial, score: Scorer, clean: Observed, attacked: Mapping[str, Observed], settings: Settings
) -> dict[str, Any]:
    negatives = trial.sign * score(clean.values[trial.readout])
    detect: dict[str, Any] = {}
    for name, images in attacked.items():
        sources = pd.Index(clean.rows["source"]).get_indexer(pd.Index(images.rows["source"]))
        positives = trial.sign * score(images.values[trial.readout])
        rng = step_rng(settings.seed, f"outside/{name}")
        metrics = detection_metrics(negatives, positives, sources, settings.evaluate.resamples, rng)
        detect[name] = metrics | {"n_adversarial": len(positives)}
    aucs = [metrics["auc"] for metrics in detect.values()]
    return {
        "chosen": {**vars(trial.readout), **trial.options, "sign": trial.sign},
        "fit_auc": round(trial.auc, 6),
        "n_clean": len(negatives),
        "detect": detect,
        "mean_auc": round(fmean(aucs), 6) if aucs else None,
        "worst_auc": min(aucs, default=None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a JSON file for the results")
    parser.add_argument("--images", type=int, default=2000, help="of each set, to evaluate on; 0 for all")
    parser.add_argument("--fit-images", type=int, default=300, help="of each set, to tune on; 0 for all")
    arguments = parser.parse_args()
    settings = changed_settings({})
    model = bater.load(paths.DETECTOR, device=settings.device).classifier
    attacks = settings.attack.names
    fitted_on = [name for name in attacks if name not in settings.detector.evaluation_only]
    tuned = tune_all(model, fitted_on, settings, arguments.fit_images)
    readouts = [trial.readout for trial, _ in tuned.values()]
    clean, attacked = observe_split(model, attacks, EVALUATION, arguments.images, readouts)
    results = {}
    for name, (trial, score) in tuned.items():
        result = results[name] = evaluate(trial, score, clean, attacked, settings)
        print(f"{name}: mean AUC {result['mean_auc']}, worst {result['worst_auc']}, with {result['chosen']}")
        for attack, metrics in result["detect"].items():
            line = "  {attack}: {auc:.4f} ({auc_low:.4f} to {auc_high:.4f}), {n_adversarial} images"
            print(line.format(attack=attack, **metrics))
    if arguments.out:
        write_json(arguments.out, results)


if __name__ == "__main__":
    main()
