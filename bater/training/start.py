"""Building the network that training starts from: new, published or the user's own."""

from pathlib import Path

import torch
from torch import nn

from bater.core.errors import InputError
from bater.models.bayesian import BayesianNetwork, gaussian_parameters, make_bayesian
from bater.models.catalogue import (
    build_body,
    fine_tuned_licence,
    is_published,
    published_licence,
    published_weights,
    require_plain_normalisation,
    usual_normalisation,
)
from bater.models.classifier import Classifier, count_outputs, load_weights
from bater.models.factory import Factory
from bater.models.huggingface import is_huggingface
from bater.models.layers import record_channel_axes
from bater.models.weights import State, implied_classes, read_weights, with_new_head, with_own_names
from bater.runtime.description import CUSTOM, NetworkSpec
from bater.settings import ModelSettings


def starting_network(
    settings: ModelSettings,
    classes: list[str],
    shape: tuple[int, int, int],
    weights: Path | None,
    factory: Factory | None = None,
) -> BayesianNetwork:
    """Build the network for these classes and images, with its starting weights and their noise."""
    classifier = build_classifier(settings, classes, shape, factory(len(classes)) if factory else None)
    if weights is not None and settings.mode == "unchanged" and len(classes) == 2:
        body = classifier.body
        if implied_classes(body, with_own_names(read_weights(weights), body)) == 1:
            custom = factory(1) if factory else None
            classifier = build_classifier(settings, classes, shape, custom, one_logit=True)
    return initial_network(classifier, settings, weights)


def build_classifier(
    settings: ModelSettings,
    classes: list[str],
    shape: tuple[int, int, int],
    custom: nn.Module | None = None,
    one_logit: bool = False,
) -> Classifier:
    """Build the network in eval mode, with no weights loaded, and check that it takes images of `shape`."""
    name = settings.name if custom is None else CUSTOM
    if is_huggingface(name):
        raise InputError(f"model.name is {name!r}. A Hugging Face model needs served.enabled: true.")
    require_plain_normalisation(settings)
    spec = NetworkSpec(
        name=name,
        width=settings.width,
        mode=settings.mode,
        classes=classes,
        shape=shape,
        resized=is_published(name),
        auxiliary_heads=False,
        one_logit=one_logit,
    )
    body = build_body(spec, custom)
    mean, std = (settings.mean, settings.std) if settings.mean else usual_normalisation(name, body)
    has_licence = is_published(name) and (settings.pretrained or settings.weights)
    licence = published_licence(name) if has_licence else ""
    licence = fine_tuned_licence(licence) if settings.weights else licence
    found = {"mean": mean, "std": std, "licence": licence}
    classifier = Classifier(spec.model_copy(update=found), body.cpu().float()).eval()
    count_outputs(classifier)
    if settings.mode == "unchanged" and not (settings.weights or custom is not None):
        raise InputError("model.mode is unchanged, so model.weights must name the weights that you trained.")
    return classifier


def initial_network(classifier: Classifier, settings: ModelSettings, weights: Path | None) -> BayesianNetwork:
    """Load the starting weights into the classifier, and return it with a Gaussian around each weight."""
    body, spec = classifier.body, classifier.spec
    if weights is not None:
        _load_start(classifier, read_weights(weights), weights)
    elif is_published(spec.name) and settings.pretrained:
        _load_start(classifier, published_weights(spec.name, spec.shape[1:]), spec.name)
    if max(2, outputs := count_outputs(classifier)) != len(spec.classes):
        raise _other_classes("The network has", outputs, spec)
    record_channel_axes(classifier)
    if settings.mode == "twin":
        return BayesianNetwork(classifier, {})
    if not gaussian_parameters(body):
        raise InputError("model.name: the network has no linear or convolution layer to put weight noise on.")
    if starts_trained(spec, settings):
        return make_bayesian(classifier, settings.relative_std)
    return BayesianNetwork(
        classifier, dict.fromkeys(gaussian_parameters(body), torch.tensor(settings.initial_log_std))
    )


def starts_trained(spec: NetworkSpec, settings: ModelSettings) -> bool:
    """Return whether training starts from trained weights and not from random ones."""
    # A factory may load weights by itself, so a custom network always counts as trained.
    return bool(settings.weights) or spec.name == CUSTOM or (is_published(spec.name) and settings.pretrained)


def _load_start(classifier: Classifier, weights: State, origin: object) -> None:
    body, spec = classifier.body, classifier.spec
    weights = with_own_names(weights, body)
    if spec.mode != "unchanged":
        weights = with_new_head(weights, body, len(spec.classes))
    elif (outputs := implied_classes(body, weights)) and _fits_but_for_the_head(classifier, weights):
        raise _other_classes(f"The weights in {origin} have", outputs, spec)
    load_weights(body, weights, origin)


def _fits_but_for_the_head(classifier: Classifier, weights: State) -> bool:
    body = classifier.body
    return implied_classes(body, with_new_head(weights, body, len(classifier.spec.classes))) is None


def _other_classes(subject: str, outputs: int, spec: NetworkSpec) -> InputError:
    return InputError(
        f"{subject} {outputs} outputs, and the data has {len(spec.classes)} classes. Supply images of every "
        "class, and list the classes in the network's order in data.classes. Or guard the model as it is, "
        "with `bater init --model`. Or train a new head: that takes model.mode: bayesian, and a network "
        "that is built for `num_classes`."
    )
