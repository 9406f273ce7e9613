"""A tiny detector of any recipe, whose two heads read every feature that its signals have."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import torch

from bater.data.store import ImageInfo, ImageTable, pixel_column, write_images
from bater.detectors.detector import Detector
from bater.models.architectures import lenet
from bater.models.classifier import Classifier
from bater.models.model import CLASSIFIER, SECOND, Model
from bater.runtime.alarms import LogisticHead
from bater.runtime.calibration import Calibration
from bater.runtime.description import NetworkSpec
from bater.settings import FeatureSettings
from bater.signals import signal_class
from bater.signals.recipes import recipe_named
from bater.signals.sampling import Features, Sampler, make_signals
from bater.signals.signal import Options, References
from tests.detectors.tiny import (
    CLASSES,
    LAYERS,
    SIZES,
    build_detector,
    floats,
    noise,
    pictures,
    regression_of,
)

# Classes of unequal size: 20, 20 and 19.
TRAIN, LABELS = floats(pictures(59, seed=101)), torch.arange(59) % 3
MIXED = np.concatenate([pictures(24, seed=3), noise(5, seed=3), pictures(8) // 2 + pictures(9, 1)[1:] // 2])


def projections_of(name, model, layers, images=TRAIN, labels=LABELS, references=None):
    """What the recipe's signals fit on these training images. By default, all of them are references."""
    pixels = (images * 255).round().byte().numpy()
    rows = pa.table({"label": labels.numpy(), "pixels": pixel_column(pixels)})
    references = np.ones(len(rows), bool) if references is None else references
    with TemporaryDirectory() as folder:
        write_images(path := Path(folder, "train.parquet"), [rows], ImageInfo("", CLASSES, pixels.shape[1:]))
        signals = make_signals(dict.fromkeys(recipe_named(name).signals, layers), Options()).values()
        fitted = [each.fit_projections(model, ImageTable(path), references) for each in signals]
        return {name: values for each in fitted for name, values in each.items()}


@torch.no_grad()
def detector_of(name, blocks=16, features=None, **options):
    """`features` are FeatureSettings as a dictionary, and `options` go to `build_detector`."""
    host = build_detector(**options)
    models, settings = dict(host.models), FeatureSettings(**features or {})
    if name.startswith("photo"):  # with a second network, which takes images of another size
        spec = NetworkSpec(name="lenet", width=0.2, classes=CLASSES, shape=(1, 20, 20))
        models[SECOND] = Model([Classifier(spec, lenet(spec.shape, 3, spec.width))])
    sample = host.description.sample.model_copy(update={"blocks": blocks, "noise_draws": 3})
    projections = host._projections | projections_of(name, host.classifier, LAYERS)
    layers = {
        each: LAYERS if signal_class(each).default_layers(SIZES) else []
        for each in recipe_named(name).signals
    }
    of_references = Sampler(
        models, make_signals(layers, Options.of(sample, settings)).values(), projections, True
    )
    references = References(LABELS, of_references(TRAIN).summaries)
    signals = make_signals(layers, Options.of(sample, settings), references)
    found = Features(signals, Sampler(models, signals.values(), projections)(floats(MIXED)))
    values, rng, heads = found.values.double().numpy(), np.random.default_rng(0), []
    for _ in range(2):
        weights = rng.normal(size=values.shape[1]) / (values.std(0, ddof=1) + 0.01)
        named = dict(zip((column.name for column in found.columns), weights.tolist(), strict=True))
        # Centred, so that neither head drowns the other.
        heads.append(LogisticHead(weights=named, bias=-float(np.median(values @ weights))))
    others = {each: model.spec for each, model in models.items() if each != CLASSIFIER}
    changes = {
        "method": name,
        "sample": sample,
        "features": settings,
        "signals": layers,
        "other_networks": others,
    }
    description = host.description.model_copy(update=changes | {"regression": regression_of(*heads)})
    detector = Detector(description, models, references, projections, Calibration(np.zeros(19), 0.05))
    return detector.recalibrate(pictures(59, seed=102), fpr=0.3)
