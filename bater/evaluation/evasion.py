"""How often an attacker who has the detector gets a misclassified image past it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bater.core.seeds import step_rng
from bater.core.tables import StoredTable
from bater.data.store import FILE
from bater.evaluation.metrics import CLEAN
from bater.evaluation.roc import Metrics, detection_metrics, rate, rounded

ALL = "all"
_CURVE_POINTS = 101
# A change of exactly eps is stored in float32.
_LINF_SLACK = 1e-6
_COLUMNS = {
    "source": "int64",
    "side": "str",
    "label": "int64",
    "linf": "float32",
    "l2": "float32",
    "predicted": "int64",
    "confidence": "float32",
    "score": "float32",
    "p_value": "float64",
    "flagged": "bool",
    "evaded": "bool",
    "source_correct": "bool",
    "step": "float64",
    "budget": "int64",
    "attack": "str",
}


def read_attempts(paths: Mapping[str, Path]) -> pd.DataFrame:
    """One row for each attack and image, without the pixels. `step` is NaN where the image never evaded."""
    frames = []
    for attack, path in paths.items():
        table = StoredTable(path)
        rows = table.read([column for column in table.columns if column not in ("pixels", FILE)])
        frames.append(rows.to_pandas().astype({"step": "float64"}).assign(attack=attack))
    if not frames:
        return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in _COLUMNS.items()})
    return pd.concat(frames, ignore_index=True)


def evasion_metrics(
    attempts: pd.DataFrame, scores: pd.DataFrame, eps: float, resamples: int, seed: int
) -> dict[str, Any]:
    """Evasion under the worst attack for each image, and each attack's own metrics.

    An attacker may also send the clean image, or the result of any other attack that stays within eps.
    `late` is the share of all images that only evaded in the last half of an attack's budget.
    Where AutoAttack or transfer attacks ran, `missed` is the share that they alone got past.
    """
    first = _first_shares(attempts)
    passed = (scores["predicted"] != scores["label"]) & ~scores["flagged"]
    otherwise = scores["source"][passed & (scores["linf"] <= eps + _LINF_SLACK)]
    first = first.mask(first.index.isin(otherwise), 0.0)
    cross_checks = attempts[attempts["budget"] == 0]
    missed = first.isna() & first.index.isin(cross_checks["source"][cross_checks["evaded"]])
    clean = scores[scores["set"] == CLEAN]
    return {
        **rate("evasion", int((first.notna() | missed).sum()), len(first)),
        **({"missed": rounded(missed.mean())} if len(cross_checks) else {}),
        "n": len(first),
        "eps": rounded(eps),
        "late": rounded((first > 0.5).mean()) if len(first) else None,
        **{
            str(attack): _attack_metrics(rows, clean, resamples, step_rng(seed, f"evasion/{attack}"))
            for attack, rows in attempts.groupby("attack", sort=False)
        },
    }


def _attack_metrics(
    rows: pd.DataFrame, clean: pd.DataFrame, resamples: int, rng: np.random.Generator
) -> Metrics:
    wrong = rows["predicted"] != rows["label"]
    adversarial = rows[wrong & rows["source_correct"]]
    sources = pd.Index(clean["source"]).get_indexer(pd.Index(adversarial["source"]))
    detection = detection_metrics(
        clean["score"].to_numpy(), adversarial["score"].to_numpy(), sources, resamples, rng
    )
    return {
        **rate("evasion", int(rows["evaded"].sum()), len(rows)),
        "robust_accuracy": rounded(1 - wrong.mean()),
        **{name: detection[name] for name in ("auc", "auc_low", "auc_high")},
    }


def _first_shares(attempts: pd.DataFrame) -> pd.Series:
    """For each source image, the least share of its steps after which any attack had evaded, or NaN."""
    return (attempts["step"].astype(float) / attempts["budget"]).groupby(attempts["source"]).min()


def evasion_curves(attempts: pd.DataFrame) -> pd.DataFrame:
    """Evasion as the budget is spent, for each attack, and for the adaptive attacks together as "all"."""
    attempts = attempts[attempts["budget"] > 0]  # AutoAttack and transfer attacks record no steps
    points: list[tuple[str, float, int | None, float]] = []
    for attack, rows in attempts.groupby("attack", sort=False):
        budget, first = int(rows["budget"].max()), rows["step"].astype(float)
        steps = np.unique(np.linspace(0, budget, _CURVE_POINTS).round().astype(int)).tolist()
        points += [(str(attack), step / budget, step, (first <= step).mean()) for step in steps]
    if len(attempts):
        first = _first_shares(attempts)
        shares = np.arange(_CURVE_POINTS) / (_CURVE_POINTS - 1)
        points += [(ALL, share, None, (first <= share).mean()) for share in shares]
    curves = pd.DataFrame(points, columns=["series", "share", "step", "evasion"])
    return curves.astype({"share": float, "step": "Int64", "evasion": float}).round(6)
