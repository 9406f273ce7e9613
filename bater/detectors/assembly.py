"""Putting a detector together from what a run has stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from bater.data.arrays import to_unit_range
from bater.detectors.calibration import Calibration
from bater.detectors.deployed import Detector
from bater.detectors.folder import Description
from bater.detectors.method import Method
from bater.detectors.methods import method_named
from bater.detectors.regression import Regression
from bater.features.sampler import References, Sampler
from bater.features.store import SampleTable
from bater.features.summaries import Probe, Projections, Summary
from bater.networks.ensemble import Ensemble
from bater.settings import Settings


@dataclass(frozen=True)
class Assembly:
    """Every part of a detector except its regression and its calibration."""

    ensemble: Ensemble
    references: SampleTable
    projections: Projections
    settings: Settings

    def detector(self, regression: Regression, layers: list[str], calibration: Calibration) -> Detector:
        """Complete the detector with a regression, the layers that it needs sampled, and a calibration."""
        description = Description(
            method=self.settings.detector.name,
            network=self.ensemble.spec,
            sample=self.settings.sample,
            features=self.settings.features,
            regression=regression,
            sampled_layers=[] if layers == regression.layers else layers,
        )
        return Detector(description, self.ensemble, self._references(layers), self.projections, calibration)

    @torch.no_grad()
    def features(self, pixels: np.ndarray) -> pd.DataFrame:
        """The features of new images for every sampled layer, as the features stage would give them."""
        sampler = Sampler(self.ensemble, self._summaries(list(self.references.layer_sizes)), self.projections)
        batches = to_unit_range(pixels, self.ensemble.device).split(sampler.batch_size)
        each = (self.method.features(sampler(batch)) for batch in batches)
        frames = [pd.DataFrame({name: values.cpu().numpy() for name, values in one.items()}) for one in each]
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def method(self) -> Method:
        """The detection method, for every sampled layer."""
        layers, kind = list(self.references.layer_sizes), method_named(self.settings.detector.name)
        return kind(self._references(layers), layers, self.settings.features)

    def _summaries(self, layers: list[str]) -> list[Summary | Probe]:
        return list(method_named(self.settings.detector.name).summaries(layers, self.settings.sample))

    def _references(self, layers: list[str]) -> References:
        read = method_named(self.settings.detector.name).reference_summaries(layers, self.settings.sample)
        columns = [summary.column for summary in read]
        return self.references.references(columns, self.ensemble.device)
