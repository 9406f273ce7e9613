"""Find the fewest rows of the detector's fitting data to delete or repeat so that attacked images pass."""

from bater.audit.detector.run import audit_detector
from bater.core.tables import StoredTable, write_frame
from bater.fitting.tables import FeatureTables
from bater.runtime.folder import DetectorFolder
from bater.settings import Settings
from bater.workflow import paths
from stages.runner import run


def audit(settings: Settings, target: str) -> None:
    attacks = settings.attack.names
    tables = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    tables = tables.with_rows(StoredTable(paths.ADDED_ROWS).read().to_pandas())
    saved = DetectorFolder(paths.DETECTOR).description.regression
    result = audit_detector(tables, saved, target, settings.detector, settings.audit)
    write_frame(paths.experiment("audits", target), result)


if __name__ == "__main__":
    run(audit)
