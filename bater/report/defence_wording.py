"""Sentences that describe a defence's settings in the report."""

from bater.settings.defences import DefenceSettings
from bater.settings.training import ThreatModelSettings, TrainSettings

# The entry of `defences.compare` that the report sets beside the run itself.
BEFORE = "before"

_NORMS = {"linf": "L∞", "l2": "L2"}
_OBJECTIVES = {
    "surrogate": "the mean log-likelihood of the label over perturbed copies of each image",
    "channel_likelihood": "the log of the label's mean likelihood over perturbed copies of each image",
    "trades": "the log-likelihood of the clean image, less the divergence of the perturbed copy's prediction",
    "ccat": "the log-likelihood of the label on clean images, and of no label on perturbed ones",
}


def describe_threat_model(threat_model: ThreatModelSettings) -> str:
    """Return a phrase for the images that a threat model makes, such as "7-step PGD at L∞ 0.1"."""
    if threat_model.kind == "mixture":
        total = sum(part.share for part in threat_model.parts)
        return " + ".join(
            f"{part.share / total:.0%} ({describe_threat_model(part)})" for part in threat_model.parts
        )
    if threat_model.kind in ("identity", "gaussian"):
        return f"Gaussian noise {threat_model.noise:g}" if threat_model.noise else "clean images"
    attack = {
        "one_step": "a one-step attack",
        "noisy_step": "a one-step attack from wide noise",
        "many_step": f"{threat_model.steps}-step PGD",
        "generator": "a learned attack",
    }.get(threat_model.kind, threat_model.kind)
    noise = f", noise {threat_model.noise:g}" if threat_model.noise else ""
    label = "" if threat_model.sees_label else ", without access to the label"
    return f"{attack} at {_NORMS[threat_model.norm]} {threat_model.eps:g}{noise}{label}"


def describe(defence: DefenceSettings, train: TrainSettings, deterministic: bool) -> str:
    """Return a sentence or two on how a defence's network was trained and how it predicts."""
    objective = "" if train.channel.kind == "identity" else f", maximising {_OBJECTIVES[train.objective]}"
    network = "Deterministic baseline" if deterministic else "Network"
    text = f"{network} trained on {describe_threat_model(train.channel)}{objective}."
    if not train.epochs:
        text = "The starting weights, with no further training."
    if defence.predict == "plain":
        return text
    method = {"onpure": "onPure", "offpure": "offPure"}[defence.predict]
    return (
        f"{text} {method} with {defence.draws} draws and {defence.stored:,} stored images, "
        f"assuming {describe_threat_model(defence.channel)}."
    )
