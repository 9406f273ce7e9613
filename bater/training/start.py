"""The network that training starts from: new, published or the user's own."""

import re
from pathlib import Path

import torch
from torch import nn

from bater.core.errors import InputError
from bater.core.tensors import read_tensors
from bater.networks.bayesian import BayesianNetwork, gaussian_parameters, noisy_parameters
from bater.networks.catalogue import (
    CUSTOM,
    NetworkSpec,
    build_body,
    is_published,
    published_weights,
    usual_normalisation,
)
from bater.networks.classifier import Classifier, load_weights
from bater.networks.huggingface import is_huggingface
from bater.settings import ModelSettings

_SMALLEST_SCALE = 1e-8


def build_classifier(
    settings: ModelSettings, classes: list[str], shape: tuple[int, int, int], custom: nn.Module | None = None
) -> Classifier:
    """The network in eval mode, checked against the images' shape, before any weights are loaded."""
    name = settings.name if custom is None else CUSTOM
    if is_huggingface(name):
        raise InputError(f"model.name is {name!r}. A Hugging Face model needs served.enabled: true.")
    spec = NetworkSpec(name=name, width=settings.width, mode=settings.mode, classes=classes, shape=shape)
    body = build_body(spec, custom)
    mean, std = (settings.mean, settings.std) if settings.mean else usual_normalisation(name, body)
    classifier = Classifier(spec.model_copy(update={"mean": mean, "std": std}), body.cpu().float()).eval()
    count_outputs(classifier)
    if settings.mode == "unchanged" and not (settings.weights or custom is not None):
        raise InputError("model.mode is unchanged, so model.weights must name the weights that you trained.")
    return classifier


def count_outputs(classifier: Classifier, size_key: str = "data.size") -> int:
    """The number of logits, after checking that the network runs on the images and returns logits.

    `size_key` is the parameter that sets the images' size, for the message.
    """
    shape = " x ".join(map(str, classifier.spec.shape))
    try:
        with torch.no_grad():
            logits = classifier(classifier.probe_images())
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"model.name: the network fails on images of {shape}. Check {size_key} and data.channels. {error}"
        ) from None
    if not isinstance(logits, torch.Tensor) or logits.ndim != 2:
        raise InputError("model.name: the network must return one tensor of logits, images x classes.")
    if (logits >= 0).all() and torch.allclose(logits.sum(1), torch.ones(len(logits)), atol=1e-5):
        raise InputError("model.name: the network returns probabilities. Remove its last softmax.")
    return logits.shape[1]


def require_safetensors(path: Path) -> None:
    """Raise InputError if the weights file is missing, or has the suffix of a pickle."""
    if not path.is_file():
        raise InputError(f"model.weights is {path}, which is not a file.")
    if path.suffix.lower() in (".pt", ".pth", ".ckpt", ".bin", ".pkl"):
        raise InputError(
            f"model.weights is {path}, a pickle, which can run code when it is opened. "
            "Save the network with safetensors.torch.save_model(network, 'weights.safetensors')."
        )


def initial_network(classifier: Classifier, settings: ModelSettings, weights: Path | None) -> BayesianNetwork:
    """Load the starting weights, and put a Gaussian around each."""
    body, spec = classifier.body, classifier.spec
    if weights is not None:
        require_safetensors(weights)
        _load_start(classifier, read_tensors(weights), weights)
    elif is_published(spec.name) and settings.pretrained:
        _load_start(classifier, published_weights(spec.name), spec.name)
    if (outputs := count_outputs(classifier)) != len(spec.classes):
        raise InputError(
            f"The network has {outputs} outputs, and the data has {len(spec.classes)} classes. "
            "Supply images of every class, and list the classes in the network's order in data.classes."
        )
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
    """Whether training starts from trained weights and not from random ones."""
    # A factory may load weights by itself, so a custom network always counts as trained.
    return bool(settings.weights) or spec.name == CUSTOM or (is_published(spec.name) and settings.pretrained)


def make_bayesian(classifier: Classifier, relative_std: float) -> BayesianNetwork:
    """Keep the weights as the means, with noise in proportion to each filter's own size.

    A layer's average size would swamp its nearly dead filters, and batch norm magnifies just those.
    """
    log_stds = {}
    for name, mean in noisy_parameters(classifier).items():
        scales = mean.detach().reshape(len(mean), -1).square().mean(1).sqrt().clamp(min=_SMALLEST_SCALE)
        log_stds[name] = (relative_std * scales).log().view(-1, *[1] * (mean.ndim - 1))
    return BayesianNetwork(classifier, log_stds)


def without_wrapper_prefixes(weights: dict[str, torch.Tensor], body: nn.Module) -> dict[str, torch.Tensor]:
    """The weights under the network's own names, if they were saved from DataParallel or torch.compile."""
    if body.state_dict().keys() & weights.keys():
        return weights
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): value for name, value in weights.items()}


def _load_start(classifier: Classifier, weights: dict[str, torch.Tensor], origin: object) -> None:
    own = classifier.body.state_dict()
    weights = without_wrapper_prefixes(weights, classifier.body)
    if classifier.spec.mode != "unchanged":
        # A head for another number of classes starts afresh.
        for name, value in weights.items():
            if name in own and _differs_in_classes_only(own[name], value, len(classifier.spec.classes)):
                weights[name] = own[name]
    load_weights(classifier.body, weights, origin)


def _differs_in_classes_only(own: torch.Tensor, given: torch.Tensor, classes: int) -> bool:
    return own.shape != given.shape and own.shape[:1] == (classes,) and own.shape[1:] == given.shape[1:]
