"""A small finished run, made from random numbers in place of a network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from bater.core.tables import StoredTable, matrix_column, write_table
from bater.data.store import EVALUATION, FIT, ImageInfo, ImageTable, pixel_column, write_images
from bater.evaluation.evasion import evasion_metrics
from bater.evaluation.metrics import attack_metrics, metrics, score_table
from bater.fitting.tables import FeatureTables, mark_adversarial
from bater.report.results import Results
from bater.runtime.alarms import Alarm, Column, LogisticHead, Regression
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description, NetworkSpec
from bater.runtime.rates import rate
from bater.settings import FeatureSettings, SampleSettings
from bater.settings.served import Preprocessing

LAYER = "relu<1>"
QUANTILES, DISTANCE = f"{LAYER}/quantiles", f"{LAYER}/distance"
COLUMNS = [Column(DISTANCE, "wasserstein", LAYER)]
IMAGES, FITTING = 160, 20
L2_ATTACKS = ("pgd", "pgd_plus", "entropy")


def alarm(weights, bias=0.0, scale=1.0):
    return Alarm(heads=[LogisticHead(weights=weights, bias=bias)], scale=scale)


def feature_table(path, frame, columns):
    write_table(path, [pa.Table.from_pandas(frame)], {"columns": columns})
    return StoredTable(path)


def with_detector(results, path, columns, signals, values=None, **alarms):
    """The same run with another detector. Every set has the same `values` of its features."""
    frame = results.distances["clean"].read().to_pandas()
    frame = pd.DataFrame(values) if values else frame.assign(**{c.name: frame[DISTANCE] for c in columns})
    changes = {"signals": signals, "regression": Regression(alarms=alarms)}
    distances = dict.fromkeys(results.distances, feature_table(path, frame, columns))
    return replace(results, description=results.description.model_copy(update=changes), distances=distances)


def make_results(
    folder,
    successes=None,
    classes=("cat", "dog", "eel"),
    shape=(1, 6, 6),
    dtype="uint8",
    epochs=2,
    mistakes=5,
    present=None,
):
    """`successes` says how many evaluation images each attack fools. The first few are clean mistakes.

    With `present`, only so many of the classes have images.
    """
    successes = {"pgd": 120, "cw": 30} if successes is None else successes
    rng = np.random.default_rng(0)
    labels, place = rng.integers(present or len(classes), size=IMAGES), np.arange(IMAGES) - FITTING
    sources = rng.permutation(IMAGES) * 3
    clean_pixels = rng.integers(8, 248, (IMAGES, *shape))

    frames, images, activations = {}, {}, {}
    for name, count in {"clean": 0, **successes}.items():
        wrong, step = place < mistakes + count, 8 if count else 0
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
        feature_table(folder / "distances" / f"{name}.parquet", frames[name], COLUMNS)
        activations[name] = _samples(folder / "activations" / f"{name}.parquet", frames[name], rng)
        pixels = clean_pixels + step * rng.choice([-1, 1], clean_pixels.shape)
        info = ImageInfo("<i>pets</i>", list(classes), shape, "uint8" if name == "clean" else dtype)
        images[name] = _images(folder / "images" / f"{name}.parquet", sources, pixels, info)

    distances = {name: folder / "distances" / f"{name}.parquet" for name in frames}
    regression = Regression(alarms={"bater": alarm({DISTANCE: 1.0}, bias=-3.0)})
    calibration = Calibration((rng.lognormal(size=99) - 3).astype(np.float32), 0.05)
    attacked = {name: mark_adversarial(frames[name], frames["clean"]) for name in successes}
    tables = FeatureTables(frames["clean"], attacked, COLUMNS, {"wasserstein": [LAYER]}, {LAYER: 16})
    scores = score_table(tables, regression, calibration)
    single = [
        {"attack": name, "layers": [LAYER], **attack_metrics(scores, name, 20, 1)} for name in successes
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
            signals=tables.signals,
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


def served_results(folder, model_labelled=True):
    """A run on a served model with 1,000 classes, no references and no training."""
    kinds = ("terrier {0}, a synonym, and another one", "an uncommonly long name of a spider {0}", "crane")
    classes = [kinds[label % 3].format(label) for label in range(1000)]
    small = make_results(folder, {"fgsm": 90, "pgd": 130}, classes, (3, 7, 7), epochs=0, mistakes=0)
    run = with_everything(small, folder)
    steps, shape = Preprocessing(resize=[256], crop=[224, 224], interpolation="bicubic"), (3, 224, 224)
    info = ImageInfo("photos", classes, shape, "uint8", steps, model_labelled)

    def enlarged(name, table):
        rows = table.read()
        pixels = table.pixels(rows).repeat(32, 2).repeat(32, 3)
        larger = pa.table({"source": rows["source"], "pixels": pixel_column(pixels)})
        write_images(folder / f"served/{name}.parquet", [larger], info)
        return ImageTable(folder / f"served/{name}.parquet")

    second = NetworkSpec(name="timm/mobilenetv3_small_100", classes=classes, shape=shape)
    network = second.model_copy(update={"name": "timm/resnet18", "preprocessing": steps})
    networks = {"network": network, "other_networks": {"second": second}}
    alarms = {"jpeg_60": 70, "mild_noise": 14, "resize": 9}
    corruptions = {name: {**rate("fpr", count, 200), "accuracy": 0.9} for name, count in alarms.items()}
    write_table(folder / "none.parquet", [small.references.read().slice(0, 0)], {})
    return replace(
        run,
        description=run.description.model_copy(update=networks),
        metrics={**run.metrics, "harmless": run.metrics["harmless"] | corruptions},
        references=StoredTable(folder / "none.parquet"),
        images={name: enlarged(name, table) for name, table in run.images.items()},
        adaptive_images={name: enlarged(name, table) for name, table in run.adaptive_images.items()},
        experiments={},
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


def with_everything(results, folder, detectors=("kd", "<u>lid</u>"), evading="selective"):
    """The same run with adaptive attacks, benign corruptions, metrics by class and every experiment."""
    rng, detect = np.random.default_rng(1), results.metrics["detect"]
    attempts, images = _attempts(results, folder, rng, evading)
    corruptions = {
        name: {**rate("fpr", alarms, 200), "accuracy": 0.9}
        for name, alarms in {"noise": 190, "jpeg": 12, "blur": 60}.items()
    }
    adaptive = evasion_metrics(attempts, results.scores, 0.02, 20, 0)
    marked = {name: {**row, "fitted": int(place < 3)} for place, (name, row) in enumerate(detect.items())}

    of_bater = {
        "auc": 0.75,
        "auc_low": 0.7,
        "auc_high": 0.8,
        **rate("flagged", 12, 30),
        **rate("fpr", 9, 140),
    }
    bater = {"detect": {name: of_bater for name in list(detect)[:3] if detect[name]["n_adversarial"]}}

    def row(attack, **keys):
        value, reach = rng.uniform(0.6, 0.95), rng.uniform(0.01, 0.05)
        if not detect[attack]["n_adversarial"] or keys.get("label") == 1:
            value = np.nan
        usual = {"detector": "bater", "network": "bayesian", "passes": 4, "fitted_on": "all", "label": -1}
        aucs = {"auc": value, "auc_low": value - 2 * reach, "auc_high": value + reach}
        return {**usual, "accuracy": 0.9, "attack": attack, **detect[attack], **aucs, **keys}

    labels = range(len(results.classes))
    experiments = {
        "detectors": [
            row(attack, detector=name, fitted_on=fitted)
            for name in detectors
            for fitted in ("all", *detect)
            for attack in detect
        ],
        "networks": [
            row("pgd", network=name, label=label) for name in ("bayesian", "twin") for label in (-1, *labels)
        ],
        "passes": [row("pgd", passes=passes) for passes in (8, 1)],
        "noise_scales": [
            {"scale": scale, "layer": layer, "holds": 0.5, "n": 50}
            | {"ratio": ratio, "ratio_low": ratio - 0.05, "ratio_high": ratio + 0.05}
            for scale, layer, ratio in [
                (1, LAYER, 1.2),
                (4, LAYER, 1.5),
                (1, "logits", 1),
                (4, "logits", 0.8),
            ]
        ],
        "evasion_eps": [
            {"eps": eps, **rate("evasion", hits, 40), "n": 40, "late": late}
            for eps, hits, late in [(0.2, 30, 0.1), (0.1, 4, 0.0)]
        ],
        "defences": [
            {
                "defence": name,
                "description": f"<i>{name}</i>",
                "attack": attack,
                "eps": eps,
                "n": 50,
                "steps": 8,
            }
            | {
                **rate("accuracy", hits, 50),
                "nll": 50 / hits,
                "entropy_expected": 0.25,
                "entropy_information": 0.125,
            }
            | (rate("selective", hits - 1, 50) if attack in ("clean", "entropy") else {})
            | {**rate("clean_accuracy", best, 50), **rate("fpr", 2, 50), **rate("evasion", 50 - best, 40)}
            | {"n_evasion": 40, "evasion_eps": 0.2, "training_flops": best * 1e12, "prediction_flops": 2.5e6}
            for name, best in (("plain", 49), ("hard", 45))
            for attack, eps, hits in [
                ("clean", 0.0, best),
                *(
                    (attack, eps, best // eps - lost)
                    for eps in (2, 4)
                    for lost, attack in enumerate(L2_ATTACKS)
                ),
            ]
        ],
    }
    by_class = pd.DataFrame([row(attack, label=label) for attack in detect for label in labels])
    return replace(
        results,
        metrics=results.metrics
        | {"detect": marked, "bater": bater, "adaptive": adaptive, "harmless": corruptions},
        attempts=attempts,
        adaptive_images=images,
        experiments={name: pd.DataFrame(rows) for name, rows in experiments.items()},
        by_class=by_class[["attack", "label", "auc", "auc_low", "auc_high", "n_adversarial"]],
    )


def _attempts(results, folder, rng, evading):
    """Attempts on 40 images: the attack named `evading` evades on the first 30, and `joint` on none."""
    clean, table = results.counted["clean"].head(40), results.images["clean"]
    stored = table.with_sources(clean["source"])
    pixels, frames, images = np.stack([stored[source] for source in clean["source"]]), [], {}
    for name, count in {"joint": 0, evading: 30}.items():
        evaded = np.arange(40) < count
        frames.append(
            clean.drop(columns=["set", "adversarial"]).assign(
                attack=name,
                predicted=(clean["label"] + 1) % len(results.classes),
                linf=5 / 255,
                score=np.where(evaded, -3, 9) + rng.random(40),
                flagged=~evaded,
                evaded=evaded,
                step=np.where(evaded, 2 * np.arange(40), np.nan),
                budget=80,
                late=np.arange(40) > 20,
            )
        )
        changed = (pixels + 5 * rng.choice([-1, 1], pixels.shape)).clip(0, 255)
        images[name] = _images(folder / f"{name}.parquet", clean["source"].to_numpy(), changed, table.info)
    return pd.concat(frames, ignore_index=True), images
