"""The metrics of a saved detector on the user's own clean and attacked images, whatever tool made them."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bater.core.errors import InputError, listing
from bater.core.progress import counted
from bater.core.seeds import step_rng
from bater.core.text import storable
from bater.deploy.inputs import count_pictures, find_files, pictures, starts_with
from bater.deploy.pairing import (
    AMBIGUOUS,
    UNPAIRED,
    UNRELATED,
    difference_hashes,
    pair_names,
    without_unrelated,
)
from bater.deploy.stream import Unreadable, read_batches
from bater.runtime.arrays import as_floats
from bater.runtime.calibration import Calibration
from bater.runtime.guard import Guard
from bater.runtime.rates import FPR_PERCENTS, Metrics, detection_metrics, false_alarm_rate, rate
from bater.runtime.readings import readings_in
from bater.runtime.task import SINGLE_LABEL, Task

RESAMPLES = 1000
_JPEG_START = b"\xff\xd8\xff"
# Fewer scores than this may equal calibration scores by chance.
_LEAST_REUSED = 5
_SCANNED = {
    "name": "O",
    "jpeg": "?",
    "digest": "O",
    "hash": "O",
    "labels": "O",
    "score": "f4",
    "flagged": "?",
}
_PAIRING = {"source": "i8"} | dict.fromkeys(["paired", "success", "identical", "ambiguous", "unrelated"], "?")


def is_evaluation(path: Path) -> bool:
    """Return whether an earlier `bater evaluate` wrote this file."""
    try:
        return {"format_version", "n_paired"} <= json.loads(path.read_bytes()).keys()
    except (ValueError, AttributeError):
        return False


def require_separate(clean: Path, attacked: Path, skipped: list[Path]) -> None:
    """Raise an InputError unless both paths exist and hold images, and no file belongs to both.

    The files that hold no image are added to `skipped`.
    """
    for flag, path in (("--clean", clean), ("--attacked", attacked)):
        if not path.exists():
            raise InputError(f"{flag} {path} does not exist.")
        count_pictures([path], skipped)
    known = {os.path.realpath(file) for file in find_files([clean])}
    if shared := [file for file in find_files([attacked]) if os.path.realpath(file) in known]:
        raise InputError(
            f"--clean and --attacked hold the same files: {listing(shared, 3)}. "
            "Give two folders, neither of them inside the other."
        )


def scan_both(detector: Guard, clean: Path, attacked: Path) -> tuple[np.ndarray, np.ndarray]:
    """Scan both paths, and return a structured array of each one's images. Unreadable inputs are refused.

    The columns are `name` (the path below the folder, or "" for a row of a Parquet table), `jpeg`, `digest`
    and `hash` (exact and perceptual, of the pixels that the network takes), `labels` (the set of those of
    the file's readings), `score` and `flagged`.
    """
    unreadable = Unreadable()
    tables = _scan_path(detector, clean, unreadable), _scan_path(detector, attacked, unreadable)
    if unreadable.count:
        raise InputError(f"Nothing was measured, because these inputs cannot be read:\n{unreadable}")
    return tables


def _scan_path(detector: Guard, path: Path, unreadable: Unreadable) -> np.ndarray:
    origins = {source: (name, jpeg) for source, name, jpeg in _origins(path)}
    rows: list[tuple[object, ...]] = []
    batches = counted(read_batches(find_files([path]), detector), "evaluate", len(origins))
    for batch in unreadable.until_first(batches):
        found = detector.scan(batch.images)
        verdicts = zip(difference_hashes(batch.images), found.label, found.score, found.flagged, strict=True)
        for source, file, verdict in zip(batch.sources, readings_in(batch.images), verdicts, strict=True):
            if source not in origins:
                unreadable.add(source, "appeared while the folder was being read")
                continue
            look, label, score, flagged = verdict
            labels = {label} if len(file.pixels) == 1 else {label, *detector.scan(file.pixels[1:]).label}
            digest = hashlib.sha256(as_floats(file.pixels).tobytes()).hexdigest()[:16]
            rows.append((*origins[source], digest, look, labels, score, flagged))
    if not rows and not unreadable.count:
        raise InputError(f"The images in {path} were removed before they could be scanned.")
    return np.array(rows, list(_SCANNED.items()))


def _origins(path: Path) -> Iterator[tuple[str, str, bool]]:
    """Yield each image's `source` in a scan, its name for pairing, and whether its content is a JPEG."""
    folder = path if path.is_dir() else path.parent
    for file in find_files([path]):
        for source, picture in pictures(file):
            if isinstance(picture, Path):
                name, jpeg = storable(file.relative_to(folder).as_posix()), starts_with(picture, _JPEG_START)
            else:
                name, jpeg = "", isinstance(picture, bytes) and picture.startswith(_JPEG_START)
            yield storable(source), name, jpeg


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`: the metrics, other findings, and warnings that the metrics may mislead."""

    metrics: Metrics
    findings: list[str]
    warnings: list[str]


def evaluate(
    clean: np.ndarray, attacked: np.ndarray, calibration: Calibration, task: Task = SINGLE_LABEL
) -> Evaluation:
    """Compute detection and false-alarm metrics from the two tables of `scan_both`.

    An attacked image counts as adversarial unless it has the label of the clean image that it pairs with,
    or that label is not among the protected ones.
    """
    attacked, given = _with_sources(clean, attacked, task), len(clean)
    _, firsts = np.unique(clean["digest"], return_index=True)
    clean = clean[np.sort(firsts)]  # repeats would narrow the intervals
    paired, attacks = attacked[attacked["paired"]], attacked[attacked["success"] | ~attacked["paired"]]
    successes = paired[paired["success"]]
    scores = clean["score"], attacks["score"]
    copies = len(attacks) / max(_sources(attacks), 1)
    metrics = {
        **detection_metrics(*scores, attacks["source"], RESAMPLES, step_rng(0, "evaluate/files"), copies),
        **_rate_by_source("flagged", attacks, "flagged"),
        **_rate_by_source("flagged_successful", successes, "flagged"),
        **_rate_by_source("flagged_all", attacked, "flagged"),
        **_rate_by_source("attack_success", paired, "success"),
        **false_alarm_rate(clean["score"], calibration),
        "fpr_target": calibration.fpr,
        "n_clean": len(clean),
        "n_attacked": len(attacked),
        "n_paired": len(paired),
        "n_successful": len(successes),
        "n_adversarial": len(attacks),
        "n_identical": int(attacked["identical"].sum()),
    }
    findings = list(_compression(paired))
    if repeats := given - len(clean):
        findings.append(f"{repeats:,} clean images are exact duplicates of others, and are left out.")
    return Evaluation(metrics, findings, list(_warnings(clean, attacked, calibration)))


def _with_sources(clean: np.ndarray, attacked: np.ndarray, task: Task) -> np.ndarray:
    """Pair the attacked images with clean ones, and add columns for the pairing and the attack's success.

    The column `source` numbers the distinct clean images, and then the attacked images that have no pair.
    """
    named = pair_names(clean["name"].tolist(), attacked["name"].tolist())
    named = without_unrelated(named, np.stack(clean["hash"].tolist()), np.stack(attacked["hash"].tolist()))
    by_digest = {digest: index for index, digest in enumerate(clean["digest"])}
    same = np.array([by_digest.get(digest, UNPAIRED) for digest in attacked["digest"]], int)
    sources = np.where(same >= 0, same, named)
    paired = sources >= 0
    changed = ~(attacked["labels"] <= clean["labels"][sources.clip(0)])
    changed &= np.array([any(map(task.matters, each)) for each in clean["labels"]])[sources.clip(0)]
    numbers, own = _numbered(clean["digest"]), _numbered(attacked["digest"])
    rows = np.empty(len(attacked), list((_SCANNED | _PAIRING).items()))
    rows[list(_SCANNED)] = attacked
    rows["source"] = np.where(paired, numbers[sources.clip(0)], numbers.max() + 1 + own)
    rows["paired"], rows["success"], rows["identical"] = paired, paired & changed & (same < 0), same >= 0
    rows["ambiguous"], rows["unrelated"] = sources == AMBIGUOUS, sources == UNRELATED
    return rows


def _numbered(values: np.ndarray) -> np.ndarray:
    """Number the distinct values in the order that they first occur."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _sources(rows: np.ndarray) -> int:
    return len(np.unique(rows["source"]))


def _rate_by_source(name: str, rows: np.ndarray, column: str) -> Metrics:
    """Return the share of rows where `column` is true. The interval counts each source image only once."""
    hits, sources = int(rows[column].sum()), _sources(rows)
    scaled = hits * sources / max(len(rows), 1)
    return {
        name: rate(name, hits, len(rows))[name],
        f"{name}_low": rate(name, math.floor(scaled), sources)[f"{name}_low"],
        f"{name}_high": rate(name, math.ceil(scaled), sources)[f"{name}_high"],
    }


def _compression(paired: np.ndarray) -> Iterator[str]:
    """Yield sentences that say whether the attacks that were saved as JPEG still fool the model."""
    jpegs = paired[paired["jpeg"]]
    survivors = jpegs[jpegs["success"]]
    if len(survivors):
        yield (
            f"The attack survived compression: {len(survivors):,} of {len(jpegs):,} attacked JPEGs fool the "
            f"model, and {(~survivors['flagged']).sum():,} of those pass the detector."
        )
    if 2 * len(survivors) < len(jpegs):
        yield (
            f"{len(jpegs) - len(survivors):,} of {len(jpegs):,} attacked JPEGs do not fool the model. "
            "If they did before compression, save them as PNG to measure the attack at its full strength."
        )


def _warnings(clean: np.ndarray, attacked: np.ndarray, calibration: Calibration) -> Iterator[str]:
    """Yield a sentence for each property of the two sets of images that may make the metrics mislead."""
    if identical := attacked["identical"].sum():
        yield (
            f"{identical:,} of {len(attacked):,} attacked images are identical to clean ones as the network "
            "sees them, and count as failed attacks. Saving in 8 bits or resizing can erase an attack."
        )
    if ambiguous := attacked["name"][attacked["ambiguous"]].tolist():
        yield (
            f"several clean files fit these names, so they are not paired: {listing(ambiguous, 3)}. "
            "Give the attacked files the same subfolders as the clean ones."
        )
    if unrelated := attacked["name"][attacked["unrelated"]].tolist():
        yield (
            f"{len(unrelated):,} attacked files do not look like the clean file of their name, so they are "
            f"not paired: {listing(unrelated, 3)}. Name each attacked file after its source."
        )
    if (sources := _sources(attacked)) < len(attacked):
        yield (
            f"the {len(attacked):,} attacked images are copies of {sources:,} sources, and the intervals "
            "allow for that. Pooling can hide an attack that is missed: evaluate each one's folder alone too."
        )
    if attacked["jpeg"].mean() > clean["jpeg"].mean() + 0.1:
        yield (
            f"{attacked['jpeg'].mean():.0%} of the attacked images are JPEGs, against "
            f"{clean['jpeg'].mean():.0%} of the clean ones. The detector may be reacting to the "
            "compression and not to the attack. Compress the clean images in the same way."
        )
    reused = len(np.intersect1d(clean["score"], calibration.scores))
    # A score that counts votes or neighbours takes few values, so any two sets share many.
    continuous = len(np.unique(calibration.scores)) > 0.9 * len(calibration.scores)
    if continuous and reused >= max(_LEAST_REUSED, len(clean) / 100):
        yield (
            f"{reused:,} clean images score exactly as calibration images do, and may be those that set the "
            "threshold. Use images that the detector was neither fitted nor calibrated on."
        )
    if unresolved := [f"{percent}%" for percent in FPR_PERCENTS if len(clean) * percent < 100]:
        yield (
            f"{len(clean):,} clean images are too few to set a threshold for {listing(unresolved)} false "
            "alarms, so the highest clean score stands in. Go by the intervals."
        )
