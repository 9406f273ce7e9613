"""Detectors of ART and pytorch-ood on a served ResNet, fitted on a project's own clean and attacked photos.

Those that learn from clean photos alone get the calibration split. The layer, the options and the sign are
then chosen by the mean AUC on the fitting split. ART's binary detector learns from the fitting split itself.
The libraries come with the `benchmarks` extra, and are imported where they are used.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torchvision.models.feature_extraction import create_feature_extractor

from bater.data.store import CALIBRATION, FIT, ImageTable
from benchmarks.outside import knn, mahalanobis, subset_scanning

Activations = dict[str, torch.Tensor]
Scorer = Callable[[Activations], np.ndarray]

_LAYERS = ("maxpool", "layer1", "layer2", "layer3", "layer4")
_ATTACKS = ("fgsm", "pgd", "pgd_faint", "cw")


def auc(clean: np.ndarray, attacked: np.ndarray) -> float:
    return roc_auc_score(np.repeat([0, 1], [len(clean), len(attacked)]), np.append(clean, attacked))


def fit_rivals(
    model: nn.Module, normalise: Callable[[torch.Tensor], torch.Tensor], project: Path
) -> Callable[[torch.Tensor], dict[str, np.ndarray]]:
    """A function from the model's normalised inputs to each rival's scores."""
    extractor = create_feature_extractor(model, [*_LAYERS, "fc"])

    def observe(inputs: torch.Tensor) -> Activations:
        """Each layer's channel means, and the logits."""
        batches = [
            {name: out.mean((2, 3)) if out.ndim == 4 else out for name, out in extractor(batch).items()}
            for batch in inputs.split(32)
        ]
        return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}

    def stored(name: str, split: str) -> Activations:
        table = ImageTable(project / f"data/images/{name}.parquet")
        rows = next(table.batches(len(table), table.first(split)))
        seen = observe(normalise(torch.from_numpy(table.pixels(rows)) / 255))
        fooled = seen["fc"].argmax(1) != torch.tensor(rows["label"].to_numpy())
        return seen if name == "clean" else {layer: values[fooled] for layer, values in seen.items()}

    known, clean = stored("clean", CALIBRATION), stored("clean", FIT)
    attacked = [stored(name, FIT) for name in _ATTACKS]
    best: dict[str, tuple[float, int, Scorer]] = {}
    for name, scorer in _candidates(model, known):
        negatives = scorer(clean)
        mean = fmean(auc(negatives, scorer(each)) for each in attacked)
        if max(mean, 1 - mean) > best.get(name, (0,))[0]:
            best[name] = max(mean, 1 - mean), 1 if mean >= 0.5 else -1, scorer
    best["ART binary detector"] = 1, 1, _binary_detector(clean, attacked)

    def scores(inputs: torch.Tensor) -> dict[str, np.ndarray]:
        seen = observe(inputs)
        return {name: sign * scorer(seen) for name, (_, sign, scorer) in best.items()}

    return scores


def _candidates(model: nn.Module, known: Activations) -> Iterator[tuple[str, Scorer]]:
    from pytorch_ood.detector import EnergyBased, Entropy, MaxSoftmax, ViM

    def on(layer: str, score: Callable[[torch.Tensor], object]) -> Scorer:
        return lambda seen: np.asarray(score(seen[layer]))

    for kind in (MaxSoftmax, EnergyBased, Entropy):
        yield f"pytorch-ood {kind.__name__}", on("fc", kind(None).predict_logits)
    answers = known["fc"].argmax(1)
    one_class, by_answer = torch.zeros_like(answers), answers.unique(return_inverse=True)[1]
    head = model.get_submodule("fc")
    for size in (16, 64, 128):
        vim = ViM(None, size, head.weight, head.bias).fit_features(known["layer4"], answers)
        yield "pytorch-ood ViM", on("layer4", vim.predict_features)
    for layer in _LAYERS:
        for labels in (one_class, by_answer):
            yield "pytorch-ood Mahalanobis", on(layer, mahalanobis(known[layer], labels))
        for k, normalize in product((1, 5, 20), (True, False)):
            yield "pytorch-ood KNN", on(layer, knn(known[layer], one_class, k, normalize))
        for function in ("KolmarovSmirnov", "BerkJones", "HigherCriticism"):
            yield "ART subset scanning", on(layer, subset_scanning(known[layer], by_answer, function))


def _binary_detector(clean: Activations, attacked: list[Activations]) -> Scorer:
    """A small network on all layers' channel means and the highest logits, standardised."""
    from art.defences.detector.evasion import BinaryInputDetector
    from art.estimators.classification import PyTorchClassifier

    def joined(seen: Activations) -> torch.Tensor:
        highest = seen["fc"].log_softmax(1).topk(5).values
        return torch.cat(
            [*(seen[layer] for layer in _LAYERS), highest, (highest[:, :1] - highest[:, 1:2] + 0.01).log()], 1
        )

    negatives, positives = joined(clean), torch.cat([joined(each) for each in attacked])
    standardised = partial(_standardised, negatives.mean(0), negatives.std(0) + 1e-6)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(negatives.shape[1], 64), nn.ReLU(), nn.Linear(64, 2))
    optimiser = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.1)
    classifier = PyTorchClassifier(
        network,
        nn.CrossEntropyLoss(),
        negatives.shape[1:],
        2,
        optimiser,
        preprocessing=None,
        device_type="cpu",
    )
    detector = BinaryInputDetector(classifier)
    with torch.enable_grad():
        is_attacked = np.repeat([0, 1], [len(negatives), len(positives)])
        detector.fit(standardised(torch.cat([negatives, positives])), np.eye(2)[is_attacked], 32, 40)
    return lambda seen: np.diff(detector.detect(standardised(joined(seen)))[0]["predictions"])[:, 0]


def _standardised(mean: torch.Tensor, deviation: torch.Tensor, values: torch.Tensor) -> np.ndarray:
    return ((values - mean) / deviation).numpy()
