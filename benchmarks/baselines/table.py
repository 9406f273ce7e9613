"""The saved detector's lead over other detectors, on the same network and images. Run in a finished project.

Each baseline is tuned and fitted on the fitting split, by the steps of the `compare` stage.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import bater
from bater.core.seeds import step_rng
from bater.data.store import EVALUATION, FIT, ImageTable, without_images, write_images
from bater.evaluation.metrics import CLEAN
from bater.fitting.selection import fit_regression
from bater.fitting.tables import mark_adversarial
from bater.settings import Settings
from bater.studies.baselines.odd import OPTIONS, Odd
from bater.studies.trials import best_heads, measure, with_detector
from bater.workflow import paths
from benchmarks.baselines.paired import aucs, resampled_lead
from benchmarks.variants import changed_settings
from stages.network import trained_network


def scanned(detector: bater.Detector, table: ImageTable, sources: np.ndarray) -> pd.DataFrame:
    """The table's rows of these source images, with the detector's prediction and score."""
    frames = []
    for rows in table.batches(256, np.isin(table.column("source"), sources)):
        verdicts = detector.scan(table.pixels(rows))
        frames.append(without_images(rows).to_pandas().assign(predicted=verdicts.label, score=verdicts.score))
    return pd.concat(frames, ignore_index=True)


def judged_images(attacks: Sequence[str], fitting: int, evaluation: int) -> dict[str, pd.DataFrame]:
    """The first clean images of each split and the successful attacks on them, with the detector's scores."""
    detector, clean = bater.load(paths.DETECTOR), ImageTable(paths.images(CLEAN))
    sources = clean.column("source")[clean.first(FIT, fitting) | clean.first(EVALUATION, evaluation)]
    sets = {name: scanned(detector, ImageTable(paths.images(name)), sources) for name in [CLEAN, *attacks]}
    return sets | {name: mark_adversarial(sets[name], sets[CLEAN]).query("adversarial") for name in attacks}


def written(sets: Mapping[str, pd.DataFrame], folder: Path) -> dict[str, ImageTable]:
    """The images of each set, as a table in the folder."""
    for name, rows in sets.items():
        table = ImageTable(paths.images(name))
        write_images(
            folder / name, table.batches(256, np.isin(table.column("source"), rows["source"])), table.info
        )
    return {name: ImageTable(folder / name) for name in sets}


def baseline_scores(images: Mapping[str, ImageTable], settings: Settings) -> tuple[dict[str, pd.Series], str]:
    """Each set's scores on the evaluation split, by source image, and what the fitting split chose."""
    tables = measure(trained_network(settings), ImageTable(paths.images("train")), images, settings)
    detector = best_heads(tables, settings.detector)
    regression, split = fit_regression(tables, detector), tables.split(EVALUATION)
    sets = {CLEAN: split.clean} | {name: split.attacked[name] for name in settings.attack.names}
    scores = {name: pd.Series(regression.score_rows(rows), rows["source"]) for name, rows in sets.items()}
    read = [column for column in tables.columns if column.name in regression.features]
    chosen = [detector.rules, *(column.option for column in read), *(column.layer for column in read)]
    return scores, " ".join(dict.fromkeys(filter(None, chosen)))


def row(name: str, scores: Mapping[str, pd.Series], *more: str) -> str:
    each = aucs(scores)[0]
    return " | ".join([name, *(f"{auc:.4f}" for auc in [*each, each.mean()]), *more])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="values of detector.name")
    parser.add_argument("--images", type=int, default=0, help="source images to evaluate on; 0 takes all")
    parser.add_argument("--fit-images", type=int, default=0, help="source images to fit on; 0 takes all")
    parser.add_argument("--references", type=int, default=1000, help="of each class")
    parser.add_argument("--noise-draws", type=int, default=256, help="for odd")
    parser.add_argument("--authors-sizes", action="store_true", help="give odd only its authors' noise sizes")
    flags = parser.parse_args()
    changes = {"references.per_class": flags.references, "sample.noise_draws": flags.noise_draws}
    settings = changed_settings(changes)
    sets = judged_images(settings.attack.names, flags.fit_images, flags.images)
    own = {name: rows[rows["side"] == EVALUATION].set_index("source")["score"] for name, rows in sets.items()}
    print("images:", ", ".join(f"{name} {len(scores)}" for name, scores in own.items()))
    print(" | ".join(["detector", *settings.attack.names, "mean", "lead (95% interval)", "chosen"]))
    print(row(settings.detector.name, own), flush=True)
    if flags.authors_sizes:
        Odd.sizes = OPTIONS["authors"]
    with TemporaryDirectory() as scratch:
        images = written(sets, Path(scratch))
        for name in flags.names:
            scores, chosen = baseline_scores(images, with_detector(settings, name))
            rng = step_rng(settings.seed, "baselines/lead")
            lead, low, high = resampled_lead(own, scores, settings.evaluate.resamples, rng)
            print(row(name, scores, f"{lead:.4f} ({low:.4f} to {high:.4f})", chosen), flush=True)


if __name__ == "__main__":
    main()
