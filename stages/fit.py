"""Fit one detector on all the attacks, calibrate it on clean images, and save it with all that it needs."""

from bater.activations.store import SampleTable
from bater.detectors.deployed import Detector
from bater.detectors.features import FeatureTables
from bater.detectors.fitting import FittingSide, fit_regression, fitted_attacks, layer_ranking
from bater.detectors.folder import Description
from bater.detectors.methods import method_named
from bater.networks.ensemble import Ensemble
from bater.settings import Settings
from bater.tables import write_frame
from bater.tensors import read_tensors
from stages import paths
from stages.network import trained_network
from stages.runner import run


def fit(settings: Settings) -> None:
    attacks = fitted_attacks(settings.attack.names, settings.detector)
    tables = FeatureTables.read(paths.distances("clean"), {name: paths.distances(name) for name in attacks})
    side = FittingSide(tables, settings.detector)
    if attacks and not side.attacks:
        print("warning: no attack succeeded on the fitting side, so the detector is fitted on clean images.")
    regression = fit_regression(side)
    layers = side.layers_of(regression)
    print(f"layers: {', '.join(layers)}")

    ensemble = Ensemble.draw(trained_network(settings), settings.sample.passes, settings.seed)
    description = Description(
        method=settings.detector.name,
        network=ensemble.spec,
        sample=settings.sample,
        features=settings.features,
        regression=regression,
        sampled_layers=[] if layers == regression.layers else layers,
    )
    summaries = method_named(description.method).summaries(layers, settings.sample)
    references = SampleTable(paths.REFERENCES).references(
        [summary.column for summary in summaries], ensemble.device
    )
    calibration = tables.calibrate(regression, settings.detector.fpr)
    Detector(description, ensemble, references, read_tensors(paths.PROJECTIONS), calibration).save(
        paths.DETECTOR
    )
    write_frame(paths.LAYERS, layer_ranking(side, regression))


if __name__ == "__main__":
    run(fit)
