"""A defence's settings in a few words, for the report."""

from bater.settings.defences import DefenceSettings
from bater.settings.training import ThreatModelSettings, TrainSettings

_NORMS = {"linf": "L∞", "l2": "L2"}


def describe_threat_model(channel: ThreatModelSettings) -> str:
    if channel.kind == "mixture":
        total = sum(part.share for part in channel.parts)
        return " + ".join(
            f"{part.share / total:.0%} ({describe_threat_model(part)})" for part in channel.parts
        )
    if channel.kind in ("identity", "gaussian"):
        return f"Gaussian noise {channel.noise:g}" if channel.noise else "clean images"
    attack = {"one_step": "one step", "many_step": f"{channel.steps} steps", "generator": "a generator"}
    noise = f", noise {channel.noise:g}" if channel.noise else ""
    label = "" if channel.sees_label else ", blind to the label"
    return f"{attack[channel.kind]} at {_NORMS[channel.norm]} {channel.eps:g}{noise}{label}"


def describe(defence: DefenceSettings, train: TrainSettings, twin: bool) -> str:
    objective = "" if train.channel.kind == "identity" else f", by the {train.objective.replace('_', ' ')}"
    text = f"{'Twin' if twin else 'Network'} trained on {describe_threat_model(train.channel)}{objective}."
    if defence.predict == "plain":
        return text
    rule = {"onpure": "onPure", "offpure": "offPure"}[defence.predict]
    return (
        f"{text} {rule} with {defence.draws} draws and {defence.stored:,} stored images, "
        f"assuming {describe_threat_model(defence.channel)}."
    )
