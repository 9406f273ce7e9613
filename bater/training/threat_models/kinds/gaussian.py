"""The threat model that adds Gaussian noise to the clean image."""

from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import NoisyThreatModel


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> NoisyThreatModel:
    return NoisyThreatModel(settings.noise)
