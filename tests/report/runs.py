"""A small finished run, made from random numbers in place of a network."""

import numpy as np
import pandas as pd
import pyarrow as pa

from bater.data.store import EVALUATION, FIT, ImageInfo, ImageTable, pixel_column, write_images
from bater.detectors.calibration import Calibration
from bater.detectors.features import FeatureTables, mark_adversarial
from bater.detectors.folder import Description
from bater.detectors.regression import Regression, Rule
from bater.evaluation.metrics import attack_figures, metrics, score_table
from bater.networks.catalogue import NetworkSpec
from bater.report.results import Results
from bater.settings import FeatureSettings, SampleSettings
from bater.tables import StoredTable, matrix_column, write_frame, write_table

LAYER = "relu<1>"
QUANTILES, DISTANCE = f"{LAYER}/quantiles", f"{LAYER}/distance"
IMAGES, FITTING = 160, 20


def make_results(
    folder, successes=None, classes=("cat", "dog", "eel"), shape=(1, 6, 6), dtype="uint8", epochs=2
):
    """`successes` says how many evaluation images each attack fools. The first five are clean mistakes."""
    successes = {"pgd": 120, "cw": 30} if successes is None else successes
    rng = np.random.default_rng(0)
    labels, place = rng.integers(len(classes), size=IMAGES), np.arange(IMAGES) - FITTING
    sources = rng.permutation(IMAGES) * 3
    clean_pixels = rng.integers(8, 248, (IMAGES, *shape))

    frames, images, activations = {}, {}, {}
    for name, count in {"clean": 0, **successes}.items():
        wrong, step = place < 5 + count, 8 if count else 0
        frames[name] = pd.DataFrame(
            {
                "source": sources,
                "side": np.where(place < 0, FIT, EVALUATION),
                "label": labels,
                "predicted": (labels + wrong) % len(classes),
                "confidence": 0.9,
                "linf": step / 255,
                "l2": step / 16,
                DISTANCE: rng.lognormal(step / 4, size=IMAGES).astype(np.float32),
            }
        )
        write_frame(folder / "distances" / f"{name}.parquet", frames[name])
        activations[name] = _samples(folder / "activations" / f"{name}.parquet", frames[name], rng)
        pixels = clean_pixels + step * rng.choice([-1, 1], clean_pixels.shape)
        info = ImageInfo("<i>pets</i>", list(classes), shape, "uint8" if name == "clean" else dtype)
        images[name] = _images(folder / "images" / f"{name}.parquet", sources, pixels, info)

    distances = {name: folder / "distances" / f"{name}.parquet" for name in frames}
    regression = Regression(rules=[Rule(weights={DISTANCE: 1.0}, bias=-3.0)])
    calibration = Calibration((rng.lognormal(size=99) - 3).astype(np.float32), 0.05)
    attacked = {name: mark_adversarial(frames[name], frames["clean"]) for name in successes}
    scores = score_table(FeatureTables(frames["clean"], attacked, {LAYER: 16}), regression, calibration)
    single = [
        {"attack": name, "layers": [LAYER], **attack_figures(scores, name, 20, 1)} for name in successes
    ]
    curve = [
        {"epoch": epoch + 1, "series": series, "value": 1 / (epoch + 2)}
        for series in ("nll", "accuracy")
        for epoch in range(epochs)
    ]
    aucs = [0.625, 0.875] if any(successes.values()) else np.nan
    return Results(
        description=Description(
            method="bater",
            network=NetworkSpec(name="lenet", classes=list(classes), shape=shape),
            sample=SampleSettings(),
            features=FeatureSettings(),
            regression=regression,
        ),
        calibration=calibration,
        metrics=metrics(scores, list(successes), calibration, 20, 0),
        scores=scores,
        single_attack=pd.DataFrame(single),
        layers=pd.DataFrame(
            {"layer": ["logits", LAYER], "values": [3, 1600], "auc": aucs, "chosen": [False, True]}
        ),
        training=pd.DataFrame(curve),
        references=_samples(folder / "references.parquet", frames["clean"], rng),
        images=images,
        activations=activations,
        distances={name: StoredTable(path) for name, path in distances.items()},
    )


def _samples(path, frame, rng):
    quantiles = np.sort(rng.normal(size=(len(frame), 16)).clip(0).astype(np.float32))
    rows = pa.Table.from_pandas(frame[["source", "side", "label", "predicted"]])
    write_table(path, [rows.append_column(QUANTILES, matrix_column(quantiles))], {})
    return StoredTable(path)


def _images(path, sources, pixels, info):
    stored = (pixels if info.dtype == "uint8" else pixels / 255).astype(info.dtype)
    write_images(path, [pa.table({"source": sources, "pixels": pixel_column(stored)})], info)
    return ImageTable(path)
