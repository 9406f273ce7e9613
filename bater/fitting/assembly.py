"""Putting a detector together from its models and from what the sampling stages have stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from bater.data.store import ImageTable
from bater.detectors.detector import Detector
from bater.fitting.measuring import read_references, write_features, write_samples
from bater.fitting.plan import Plan, choose_references, fit_projections, make_plan
from bater.fitting.samples import SampleTable
from bater.fitting.tables import FeatureTables
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import to_unit_range
from bater.runtime.alarms import WITNESS, Regression
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.runtime.task import Task
from bater.settings import Settings
from bater.signals.recipes import signals_in_use
from bater.signals.sampling import Features, Sampler, make_signals
from bater.signals.signal import Options, Signal


@dataclass(frozen=True)
class Assembly:
    """Every part of a detector except its alarms and its calibration."""

    models: Mapping[str, Model]
    plan: Plan
    references: SampleTable
    projections: Mapping[str, torch.Tensor]
    settings: Settings

    @property
    def model(self) -> Model:
        """The classifier."""
        return self.models[CLASSIFIER]

    @property
    def task(self) -> Task:
        return Task.protecting(self.settings.attack.protect, self.model.spec.classes)

    def detector(self, tables: FeatureTables, regression: Regression, calibration: Calibration) -> Detector:
        """Complete the detector with a regression that was fitted on `tables`, and its calibration."""
        signals = tables.layers_read_by(regression)
        specs = {name: model.spec for name, model in self.models.items()}
        randomisation = getattr(self.models.get(WITNESS), "randomisation", None)
        if randomisation is not None:  # its network is the classifier's
            del specs[WITNESS]
        description = Description(
            method=self.settings.detector.name,
            network=specs.pop(CLASSIFIER).model_copy(update={"second": None}),
            other_networks=specs,
            sample=self.settings.sample,
            features=self.settings.features,
            signals=signals,
            regression=regression,
            randomisation=randomisation,
        )
        references = read_references(self.references, signals, self.model.device)
        return Detector(description, self.models, references, self.projections, calibration)

    @torch.no_grad()
    def features(self, pixels: np.ndarray) -> pd.DataFrame:
        """Compute the features of new images, as the `sample` and `features` stages would."""
        sampler = Sampler(self.models, self._signals.values(), self.projections)
        batches = to_unit_range(pixels, self.model.device).split(sampler.batch_size)
        found = [Features(self._signals, sampler(batch)) for batch in batches]
        values = torch.cat([each.values for each in found]).cpu().numpy()
        return pd.DataFrame(values, columns=[column.name for column in found[0].columns])

    def measure(self, images: Mapping[str, ImageTable], folder: Path) -> FeatureTables:
        """Sample and measure `images`, which holds "clean" and some attacks. The tables go into `folder`."""
        plan, tables = self.plan, {name: folder / f"{name}.parquet" for name in images}
        for name, table in images.items():
            sampled = tables[name].with_suffix(".sample")
            write_samples(self.models, plan, self.projections, self.settings.sample, table, sampled)
            samples, device = SampleTable(sampled), self.model.device
            write_features(plan.signals, plan, self._options, self.references, samples, device, tables[name])
            sampled.unlink()
        return FeatureTables.read(tables.pop("clean"), tables)

    @property
    def _options(self) -> Options:
        return Options.of(self.settings.sample, self.settings.features)

    @cached_property
    def _signals(self) -> dict[str, Signal]:
        references = read_references(self.references, self.plan.signals, self.model.device)
        return make_signals(self.plan.signals, self._options, references)


def assemble(
    models: Mapping[str, Model], train: ImageTable, settings: Settings, out: Path, with_bater: bool = False
) -> Assembly:
    """Choose the layers, fit the projections, and write the references' samples to `out`.

    `with_bater` samples BATer's layers too, provided that every class has a training image.
    """
    model, labels, per_class = models[CLASSIFIER], train.column("label"), settings.references.per_class
    with_bater &= len(np.unique(labels)) == len(train.info.classes)
    signals = signals_in_use(settings.detector) + [WITNESS] * (WITNESS in models)
    plan = make_plan(model, signals, settings.detector.layers, with_bater)
    projections = fit_projections(model, train, plan, per_class, settings.sample.pca, settings.seed)
    references = choose_references(labels, per_class)
    write_samples(models, plan, projections, settings.sample, train, out, references)
    return Assembly(models, plan, SampleTable(out), projections, settings)
