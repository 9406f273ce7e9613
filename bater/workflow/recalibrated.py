"""The metrics of a recalibrated copy of a project's detector, from the scores that its run stored."""

from pathlib import Path
from typing import Any

import pandas as pd

from bater.core.errors import InputError
from bater.core.tables import StoredTable
from bater.evaluation.corrupted_scans import corruption_metrics
from bater.evaluation.evasion import evasion_metrics, read_attempts
from bater.evaluation.metrics import fooled_rows, metrics
from bater.fitting.selection import fitted_corruptions
from bater.runtime.calibration import Calibration
from bater.runtime.folder import DetectorFolder
from bater.settings import OTHER_ATTACKERS, parse_settings
from bater.workflow import params, paths
from bater.workflow.documents import overlay


def recalibrated_metrics(folder: Path, project: Path, run: dict[str, Any]) -> dict[str, Any]:
    """Return the project's metrics `run` as they are under the threshold of the detector in `folder`.

    The adaptive attacks aimed at the project's threshold. Under a lower one their results stand, since they
    stop once they pass. Under a higher one their best attempts are counted again, and `effort` says so.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file. To judge an exported detector, use `bater evaluate`.")
    copy, own = DetectorFolder(folder), DetectorFolder(project / paths.DETECTOR)
    changed_files = {part for part, _ in copy.digests.items() ^ own.digests.items()}
    if copy.description != own.description or changed_files - {"calibration"}:
        raise InputError(
            f"{folder} is no recalibrated copy of this project's detector. Recalibrate models/detector."
        )
    calibration, settings = copy.calibration(), parse_settings(params.read_values(project / params.FILE))
    resamples, seed = settings.evaluate.resamples, settings.seed
    scores, corrupted = (
        StoredTable(project / each).read().to_pandas() for each in (paths.SCORES, paths.CORRUPTIONS)
    )
    scores = _flagged(scores, calibration)
    changed = metrics(scores, list(run["detect"]), calibration, resamples, seed)
    del changed["model"]
    changed["harmless"] = corruption_metrics(corrupted, calibration, fitted_corruptions(settings.detector))
    if calibration.threshold > own.calibration().threshold:

        def attempts(files: dict[str, Path]) -> pd.DataFrame:
            rows = _flagged(
                read_attempts({name: project / file for name, file in files.items()}), calibration
            )
            passed = (
                fooled_rows(rows)
                & ~rows["flagged"]
                & (rows["predicted"] == rows.get("target", rows["predicted"]))
            )
            return rows.assign(
                **{name: rows[name].eq(True) | passed for name in ("evaded", "ten_tries") if name in rows}
            )

        ours = attempts({name: paths.adaptive(name) for name in settings.adaptive.names})
        others = {name: attempts({name: paths.attacker(name)}) for name in OTHER_ATTACKERS}
        changed["adaptive"] = evasion_metrics(ours, scores, run["adaptive"]["eps"], resamples, seed, others)
        changed["effort"] = {"other_threshold": 1}
    # BATer's figures are at the project's rate.
    return overlay({name: part for name, part in run.items() if name != "bater"}, changed)


def _flagged(rows: pd.DataFrame, calibration: Calibration) -> pd.DataFrame:
    scores = rows["score"].to_numpy()
    return rows.assign(p_value=calibration.p_values(scores), flagged=calibration.flagged(scores))
