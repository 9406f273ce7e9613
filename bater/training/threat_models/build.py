"""From settings to a channel."""

from bater.networks.catalogue import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import Gaussian, ThreatModel
from bater.training.threat_models.generator import Generator
from bater.training.threat_models.gradient import ManyStep, OneStep
from bater.training.threat_models.mixture import Mixture


def build_threat_model(settings: ThreatModelSettings, spec: NetworkSpec) -> ThreatModel:
    match settings.kind:
        case "identity" | "gaussian":
            return Gaussian(settings.noise)
        case "one_step":
            return OneStep(settings)
        case "many_step":
            return ManyStep(settings)
        case "generator":
            return Generator(settings, spec.shape[0], len(spec.classes))
        case "mixture":
            parts = [build_threat_model(part, spec) for part in settings.parts]
            return Mixture(parts, [part.share for part in settings.parts])
