"""The threat models. Each file's name is a value of `kind`, and the file defines `build`."""

from bater.core.registry import Registry
from bater.runtime.description import NetworkSpec
from bater.settings.training import ThreatModelSettings
from bater.training.threat_models.base import ThreatModel

_KINDS = Registry(__name__, "build")


def build_threat_model(settings: ThreatModelSettings, spec: NetworkSpec) -> ThreatModel:
    return _KINDS.load(settings.kind, "channel.kind")(settings, spec)
