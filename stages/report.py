"""Draw the figures, and write the shareable and the private report, from the stored results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bater.core.storage import parse_versioned
from bater.core.tables import StoredTable
from bater.data.store import ImageTable
from bater.evaluation.evasion import read_attempts
from bater.evaluation.predictive import predictive_spread
from bater.report.console import console_text
from bater.report.examples import explained_images
from bater.report.results import Results
from bater.report.write import write_report
from bater.runtime.folder import DetectorFolder
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def report(settings: Settings) -> None:
    detector, metrics = DetectorFolder(paths.DETECTOR), _json(paths.METRICS)
    sets = ["clean", *settings.attack.names]
    images = {
        name: paths.images(name) if name in sets else paths.sparse(name)
        for name in ["clean", *metrics["detect"]]
    }
    adaptive = {name: paths.adaptive(name) for name in settings.adaptive.names}
    results = Results(
        description=detector.description,
        calibration=detector.calibration(),
        metrics=metrics,
        provenance=_json(paths.PROVENANCE),
        scores=_frame(paths.SCORES),
        single_attack=_frame(paths.SINGLE_ATTACK),
        layers=_frame(paths.LAYERS),
        training=pd.DataFrame(_json(paths.plot("training"))["points"]),
        references=StoredTable(paths.REFERENCES),
        images={name: ImageTable(path) for name, path in images.items()},
        activations={name: StoredTable(paths.activations(name)) for name in sets},
        distances={name: StoredTable(paths.distances(name)) for name in sets},
        deviations=_frame(paths.DEVIATIONS),
        by_class=_frame(paths.BY_CLASS),
        attempts=read_attempts(adaptive),
        adaptive_images={name: ImageTable(path) for name, path in adaptive.items()},
        experiments={
            key: pd.concat([_frame(paths.experiment(key, value)) for value in values], ignore_index=True)
            for key, values in [*settings.experiments, ("defences", settings.defences.compare)]
            if values
        },
    )
    deployed = saved_detector(settings)
    explanations = {name: deployed.explain(image) for name, image in explained_images(results).items()}
    spread = predictive_spread(deployed.classifier, results.images["clean"])
    write_report(replace(results, explanations=explanations, spread=spread), paths.FIGURES, paths.REPORT)
    print(console_text(results, paths.REPORT))


def _json(path: Path) -> dict[str, Any]:
    return parse_versioned(path.read_bytes(), path)


def _frame(path: Path) -> pd.DataFrame:
    return StoredTable(path).read().to_pandas()


if __name__ == "__main__":
    run(report)
