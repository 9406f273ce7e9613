"""A detector's metrics and curves, from the evaluation split alone."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from bater.core.seeds import step_rng
from bater.data.store import EVALUATION, ImageTable, without_images
from bater.detectors.defended import DefendedClassifier
from bater.fitting.selection import fit_regression, for_one_attack
from bater.fitting.tables import FeatureTables, mark_adversarial
from bater.runtime.alarms import Regression
from bater.runtime.calibration import Calibration
from bater.runtime.rates import Metrics, detection_metrics, false_alarm_rate, rate, rounded
from bater.runtime.task import SINGLE_LABEL
from bater.settings import DetectorSettings

CLEAN = "clean"
_SCANNED_AT_ONCE = 256
_MOST_ROC_POINTS = 200
_BINS = 50
_KEPT = ["set", "source", "label", "predicted", "confidence", "linf", "l2", "source_correct", "adversarial"]

Points = list[dict[str, Any]]


def fooled_rows(rows: pd.DataFrame) -> pd.Series:
    """Return whether the classifier was fooled on each row, from the columns `predicted` and `label`."""
    return SINGLE_LABEL.fooled(rows["predicted"], rows["label"])


def score_table(tables: FeatureTables, regression: Regression, calibration: Calibration) -> pd.DataFrame:
    """Return a row with the verdict on each evaluation image. `set` is "clean" or the attack's name."""
    split = tables.split(EVALUATION)
    correct = ~fooled_rows(split.clean)
    clean = split.clean.assign(linf=0.0, l2=0.0, source_correct=correct, adversarial=False)
    rows = pd.concat([part.assign(set=name) for name, part in {CLEAN: clean, **split.attacked}.items()])
    scores = regression.score_rows(rows)
    return (
        rows[_KEPT]
        .assign(score=scores, p_value=calibration.p_values(scores), flagged=calibration.flagged(scores))
        .reset_index(drop=True)
    )


def with_scanned(
    scores: pd.DataFrame, detector: DefendedClassifier, name: str, table: ImageTable
) -> pd.DataFrame:
    """Scan the images of an attack that has no feature table, and append their rows to the score table."""
    frames = []
    for rows in table.batches(_SCANNED_AT_ONCE):
        found = vars(detector.scan(table.pixels(rows)))
        columns = {name: values for name, values in found.items() if values.ndim == 1}
        frames.append(without_images(rows).to_pandas().assign(predicted=columns.pop("label"), **columns))
    scanned = mark_adversarial(pd.concat(frames).assign(set=name), scores[scores["set"] == CLEAN])
    return pd.concat([scores, scanned[scores.columns]], ignore_index=True)


def metrics(
    scores: pd.DataFrame, attacks: list[str], calibration: Calibration, resamples: int, seed: int
) -> dict[str, Any]:
    """Compute the `model`, `clean` and `detect` sections of metrics.json from the rows of `score_table`."""
    clean = scores[scores["set"] == CLEAN]
    return {
        "model": rate("accuracy", int(clean["source_correct"].sum()), len(clean)),
        "clean": {
            **false_alarm_rate(clean["score"].to_numpy(), calibration),
            "fpr_target": calibration.fpr,
            "n": len(clean),
            "n_calibration": len(calibration.scores),
        },
        "detect": {attack: attack_metrics(scores, attack, resamples, seed) for attack in attacks},
    }


def paired_detection(
    clean: pd.DataFrame, adversarial: pd.DataFrame, resamples: int, rng: np.random.Generator
) -> Metrics:
    """Compute the detection metrics. The bootstrap draws each adversarial row along with its clean source."""
    sources = pd.Index(clean["source"]).get_indexer(pd.Index(adversarial["source"]))
    scores = clean["score"].to_numpy(), adversarial["score"].to_numpy()
    return detection_metrics(*scores, sources, resamples, rng)


def attack_metrics(scores: pd.DataFrame, attack: str, resamples: int, seed: int) -> Metrics:
    """Compute one attack's success rate and perturbation size, and how well its successes are detected."""
    clean, attacked = scores[scores["set"] == CLEAN], scores[scores["set"] == attack]
    tried, adversarial = attacked[attacked["source_correct"]], attacked[attacked["adversarial"]]
    return {
        **paired_detection(clean, adversarial, resamples, step_rng(seed, f"evaluate/{attack}")),
        **rate("flagged", int(adversarial["flagged"].sum()), len(adversarial)),
        **rate("attack_success", len(adversarial), len(tried)),
        "n_adversarial": len(adversarial),
        "n_attacked": len(tried),
        "linf_max": rounded(attacked["linf"].max()),
        "l2_median": rounded(adversarial["l2"].median()) if len(adversarial) else None,
    }


def class_table(scores: pd.DataFrame, attacks: list[str], resamples: int, seed: int) -> pd.DataFrame:
    """Compute each attack's metrics separately for the images of each true class."""
    return pd.DataFrame(
        {"attack": attack, "label": label, **attack_metrics(rows, attack, resamples, seed)}
        for label, rows in scores.groupby("label")
        for attack in attacks
    )


def single_attack_metrics(
    tables: FeatureTables, settings: DetectorSettings, resamples: int, seed: int
) -> dict[str, dict[str, Any]]:
    """Return for each attack the layers and metrics of a detector fitted on it alone, as in the paper."""
    rows = {}
    for attack in tables.attacked:
        own = tables.only(attack)
        regression = fit_regression(own, for_one_attack(settings))
        calibration = own.calibrate(regression, settings.fpr)
        scores = score_table(own, regression, calibration)
        rows[attack] = {
            "layers": list(dict.fromkeys(chain(*own.layers_read_by(regression).values()))),
            **attack_metrics(scores, attack, resamples, seed),
            **false_alarm_rate(scores["score"][scores["set"] == CLEAN].to_numpy(), calibration),
        }
    return rows


def as_published(settings: DetectorSettings) -> DetectorSettings:
    """Return the settings that fit BATer as its paper does: on the three layers that rank best alone."""
    return DetectorSettings(name="bater", selection="ranked", max_layers=3, max_share=1.0, fpr=settings.fpr)


def bater_metrics(
    tables: FeatureTables, settings: DetectorSettings, resamples: int, seed: int
) -> dict[str, Any]:
    """Return the `bater` section of metrics.json, from the tables of BATer's distances."""
    found = single_attack_metrics(tables, as_published(settings), resamples, seed)
    kept = ("auc", "tpr", "flagged", "fpr")  # the attacks' own figures are under `detect`
    return {
        "detect": {
            attack: {key: value for key, value in row.items() if key.startswith(kept)}
            for attack, row in found.items()
        }
    }


def counted_scores(scores: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the finite scores by set: of the clean images, and of each attack's successes if it has any."""
    counted = scores[((scores["set"] == CLEAN) | scores["adversarial"]) & np.isfinite(scores["score"])]
    return {str(name): rows["score"].to_numpy() for name, rows in counted.groupby("set", sort=False)}


def roc_points(scores: pd.DataFrame) -> Points:
    """Compute points on the ROC curve of each attack that succeeded at least once."""
    by_set = counted_scores(scores)
    clean = by_set.pop(CLEAN)
    points = []
    for attack, attacked in by_set.items():
        fpr, tpr, _ = roc_curve(
            np.repeat([0, 1], [len(clean), len(attacked)]), np.concatenate([clean, attacked])
        )
        kept = np.linspace(0, len(fpr) - 1, min(len(fpr), _MOST_ROC_POINTS)).round().astype(int)
        points += [{"series": attack, "fpr": round(fpr[i], 6), "tpr": round(tpr[i], 6)} for i in kept]
    return points


def histogram_points(scores: pd.DataFrame) -> Points:
    """Compute each set's histogram of asinh(score). Blatant attacks would stretch a linear scale."""
    by_set = {name: np.arcsinh(values.astype(float)) for name, values in counted_scores(scores).items()}
    edges = np.histogram_bin_edges(np.concatenate(list(by_set.values())), _BINS)
    return [
        {"series": name, "asinh_score": round(centre, 4), "share": round(count / len(values), 6)}
        for name, values in by_set.items()
        for centre, count in zip((edges[1:] + edges[:-1]) / 2, np.histogram(values, edges)[0], strict=True)
    ]
