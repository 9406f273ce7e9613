"""Evasion metrics: how often an attacker who has the detector gets a misclassified image past it."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bater.core.seeds import step_rng
from bater.core.tables import StoredTable
from bater.data.store import FILE
from bater.evaluation.metrics import CLEAN, fooled_rows, paired_detection
from bater.runtime.rates import Metrics, rate, rounded
from bater.settings import MULTI_TARGETED, NO_WITNESS, RANDOMISED, WITHOUT_GRADIENTS, AdaptiveSettings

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
    "reason": "str",
    "evaded": "bool",
    "source_correct": "bool",
    "step": "float64",
    "budget": "int64",
    "attack": "str",
}
# The columns that only some attacks write, with their value for the others.
_OPTIONAL = {"late": False, "improving": False, "gradient_agreement": np.nan}


def read_attempts(paths: Mapping[str, Path]) -> pd.DataFrame:
    """Read the attacks' tables into one, without the pixels. `step` is NaN where an image never evaded."""
    frames = []
    for attack, path in paths.items():
        table = StoredTable(path)
        rows = table.read([column for column in table.columns if column not in ("pixels", FILE)])
        if len(rows):
            frames.append(_with_defaults(rows.to_pandas().astype({"step": "float64"}).assign(attack=attack)))
    if not frames:
        return _with_defaults(
            pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in _COLUMNS.items()})
        )
    return pd.concat(frames, ignore_index=True)


def _with_defaults(attempts: pd.DataFrame) -> pd.DataFrame:
    return attempts.assign(**{name: value for name, value in _OPTIONAL.items() if name not in attempts})


def within_budget(scores: pd.DataFrame, eps: float) -> pd.DataFrame:
    """Return the score table's rows that an attacker may send: clean, or attacked within L-inf `eps`."""
    return scores[scores["linf"] <= eps + _LINF_SLACK]


def evasion_metrics(
    attempts: pd.DataFrame,
    scores: pd.DataFrame,
    eps: float,
    resamples: int,
    seed: int,
    attackers: Mapping[str, pd.DataFrame] | None = None,
) -> dict[str, Any]:
    """Compute the share of images on which any attack evades, and each attack's own metrics.

    An attacker may also send the clean image, or the result of any other attack that stays within eps,
    the other `attackers` included. Where AutoAttack or transfer attacks ran, `missed` is the share that they
    alone got past. Against a randomised witness, `ten_tries` also counts what passed in a later draw.
    """
    attempts = _with_defaults(attempts)
    sources, evaded = set(attempts["source"]), attempts[attempts["evaded"]]
    others = within_budget(scores, eps)
    otherwise = sources & set(others["source"][fooled_rows(others) & ~others["flagged"]])
    for rows in (attackers or {}).values():
        otherwise |= sources & set(rows["source"][fooled_rows(rows) & ~rows["flagged"]])
    by_ours = otherwise | set(evaded["source"][evaded["budget"] > 0])
    by_any = by_ours | set(evaded["source"])
    retried = [rows for rows in (attempts, *(attackers or {}).values()) if "ten_tries" in rows]
    in_ten = by_any.union(*(rows["source"][rows["ten_tries"].eq(True)] for rows in retried))
    gradient_free = evaded["attack"].isin(WITHOUT_GRADIENTS)
    with_gradients, without = (set(evaded["source"][rows]) for rows in (~gradient_free, gradient_free))
    survivors = attempts[(attempts["attack"] == MULTI_TARGETED) & ~attempts["source"].isin(list(by_any))]

    def share(count: int) -> float | None:
        return rounded(count / len(sources)) if sources else None

    clean = scores[scores["set"] == CLEAN]
    return {
        **rate("evasion", len(by_any), len(sources)),
        **(rate("ten_tries", len(in_ten & sources), len(sources)) if retried else {}),
        **({"missed": share(len(by_any - by_ours))} if (attempts["budget"] == 0).any() else {}),
        "n": len(sources),
        "eps": rounded(eps),
        "late": share(len(_late(attempts) - otherwise)),
        "improving": share(int(survivors["improving"].sum())),
        "gradient_agreement": rounded(survivors["gradient_agreement"].median()) if len(survivors) else None,
        "only_with_gradients": len(with_gradients - without),
        "only_without_gradients": len(without - with_gradients),
        **attacker_metrics(attackers or {}),
        **{
            str(attack): _attack_metrics(rows, clean, resamples, step_rng(seed, f"evasion/{attack}"))
            for attack, rows in attempts.groupby("attack", sort=False)
        },
    }


def attacker_metrics(attempts: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """Compute the evasion of each of `OTHER_ATTACKERS` that ran, nested by the parts of its name.

    `ten_tries` is there for a randomised witness, where sending an image again helps.
    """
    nested: dict[str, Any] = {}
    for name, rows in attempts.items():
        if len(rows):
            own = reduce(lambda outer, part: outer.setdefault(part, {}), name.split("."), nested)
            own |= {**rate("evasion", int(rows["evaded"].sum()), len(rows)), "n": len(rows)}
            own |= rate("ten_tries", int(rows["ten_tries"].sum()), len(rows)) if "ten_tries" in rows else {}
    return nested


def _late(attempts: pd.DataFrame) -> set[int]:
    """Return the source images that evaded only in the last half of a run.

    After long runs on the survivors, only the last counts: they went on where the short ones stopped.
    """
    if (last := attempts["attack"] == MULTI_TARGETED).any():
        attempts = attempts[last]
    evaded = attempts[attempts["evaded"] & (attempts["budget"] > 0)]
    return set(evaded["source"]) - set(evaded["source"][~evaded["late"]])


def effort_metrics(settings: AdaptiveSettings, classes: int, witness: str = NO_WITNESS) -> Metrics:
    """Return how hard the adaptive attacks tried, the number of classes, and whether there is a witness."""
    names = {"steps", "restarts", "queries", "targets", "long_steps"}
    if witness == RANDOMISED:
        names.add("random_steps")
    if settings.outside:
        names |= {"outside_steps", "outside_queries", "outside_targets"}
    return settings.model_dump(include=names) | {"classes": classes, "witness": int(witness != NO_WITNESS)}


def _attack_metrics(
    rows: pd.DataFrame, clean: pd.DataFrame, resamples: int, rng: np.random.Generator
) -> Metrics:
    wrong = fooled_rows(rows)
    detection = paired_detection(clean, rows[wrong & rows["source_correct"]], resamples, rng)
    return {
        **rate("evasion", int(rows["evaded"].sum()), len(rows)),
        "n": len(rows),
        "late": rounded((rows["evaded"] & rows["late"]).mean()),
        "robust_accuracy": rounded(1 - wrong.mean()),
        **{name: detection[name] for name in ("auc", "auc_low", "auc_high")},
    }


def _first_shares(attempts: pd.DataFrame) -> pd.Series:
    """Return for each source image the least share of its steps that an attack needed to evade, or NaN."""
    return (attempts["step"].astype(float) / attempts["budget"]).groupby(attempts["source"]).min()


def evasion_curves(attempts: pd.DataFrame) -> pd.DataFrame:
    """Compute the evasion rate against the steps spent, for each attack and for all together ("all")."""
    attempts = attempts[attempts["budget"] > 0]  # AutoAttack and transfer attacks record no steps
    images = attempts["source"].nunique()
    points: list[tuple[str, float, int | None, float]] = []
    for attack, rows in attempts.groupby("attack", sort=False):
        budget, first = int(rows["budget"].max()), rows["step"].astype(float)
        steps = np.unique(np.linspace(0, budget, _CURVE_POINTS).round().astype(int)).tolist()
        before = images - len(rows)  # the attack on the survivors starts where the others ended
        points += [
            (str(attack), step / budget, step, (before + (first <= step).sum()) / images) for step in steps
        ]
    if len(attempts):
        first = _first_shares(attempts[attempts["attack"] != MULTI_TARGETED])
        shares = np.arange(_CURVE_POINTS) / (_CURVE_POINTS - 1)
        points += [(ALL, share, None, (first <= share).mean()) for share in shares]
    curves = pd.DataFrame(points, columns=["series", "share", "step", "evasion"])
    return curves.astype({"share": float, "step": "Int64", "evasion": float}).round(6)
