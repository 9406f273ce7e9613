"""Judge the saved detector on the evaluation side."""

from bater.detectors.features import FeatureTables
from bater.detectors.folder import DetectorFolder
from bater.evaluation.curves import histogram_points, roc_points
from bater.evaluation.metrics import metrics, score_table, single_attack_table
from bater.settings import Settings
from bater.storage import versioned, write_json
from bater.tables import write_frame
from stages import paths
from stages.runner import run


def evaluate(settings: Settings) -> None:
    resamples, seed = settings.evaluate.resamples, settings.seed
    tables = FeatureTables.read(
        paths.distances("clean"), {name: paths.distances(name) for name in paths.ATTACKS}
    )
    detector = DetectorFolder(paths.DETECTOR)
    calibration = detector.calibration()
    scores = score_table(tables, detector.description.regression, calibration)
    write_frame(paths.SCORES, scores)
    write_frame(paths.SINGLE_ATTACK, single_attack_table(tables, settings.detector, resamples, seed))
    write_json(paths.plot("roc"), versioned({"points": roc_points(scores)}))
    write_json(paths.plot("scores"), versioned({"points": histogram_points(scores)}))
    write_json(paths.METRICS, versioned(metrics(scores, list(tables.attacked), calibration, resamples, seed)))


if __name__ == "__main__":
    run(evaluate)
