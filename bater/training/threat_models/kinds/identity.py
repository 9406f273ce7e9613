"""No threat: the network receives the clean image."""

from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import NoisyThreatModel


def build(settings: ThreatModelSettings, spec: NetworkSpec) -> NoisyThreatModel:
    return NoisyThreatModel(0.0)
