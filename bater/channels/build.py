"""From settings to a channel."""

from bater.channels.channel import Channel, Gaussian
from bater.channels.generator import Generator
from bater.channels.gradient import ManyStep, OneStep
from bater.channels.mixture import Mixture
from bater.networks.catalogue import NetworkSpec
from bater.settings.training import ChannelSettings


def build_channel(settings: ChannelSettings, spec: NetworkSpec) -> Channel:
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
            parts = [build_channel(part, spec) for part in settings.parts]
            return Mixture(parts, [part.share for part in settings.parts])
