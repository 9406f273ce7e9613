"""A mean-field Gaussian posterior over the weights of any network."""

import math
from collections.abc import Mapping
from itertools import accumulate, islice
from pathlib import Path

import torch
from pydantic import ValidationError
from torch import nn
from torch.func import functional_call

from bater.core.errors import InputError, listing
from bater.core.storage import parse_versioned, replacing, versioned, write_json
from bater.models.classifier import Classifier, load_classifier, set_weights
from bater.models.copies import copy_network
from bater.models.tensors import read_tensors, write_tensors
from bater.runtime.description import NetworkSpec

Weights = Mapping[str, torch.Tensor]

# Scales and shifts of normalisation layers stay point estimates: a prior around zero does not suit them.
_GAUSSIAN_LAYERS = (nn.Linear, nn.modules.conv._ConvNd, nn.MultiheadAttention)
_SMALLEST_SCALE = 1e-8


def gaussian_parameters(body: nn.Module) -> dict[str, nn.Parameter]:
    """Return by name the weights and biases of every linear, convolution and attention layer."""
    chosen = {
        id(p) for layer in body.modules() if isinstance(layer, _GAUSSIAN_LAYERS) for p in layer.parameters()
    }
    return {name: parameter for name, parameter in body.named_parameters() if id(parameter) in chosen}


def noisy_parameters(classifier: Classifier) -> dict[str, nn.Parameter]:
    """Return the `gaussian_parameters` that get noise: all, or the first `spec.noisy_weights` values."""
    parameters, limit = gaussian_parameters(classifier.body), classifier.spec.noisy_weights
    totals = accumulate(parameter.numel() for parameter in parameters.values())
    count = max(1, sum(total <= limit for total in totals)) if limit else len(parameters)
    return dict(islice(parameters.items(), count))


def _weight_paths(classifier: Classifier, names: list[str]) -> dict[str, str]:
    """Map the path of each attribute that holds a named weight to that name. A tied weight has several."""
    name_of = {id(classifier.body.get_parameter(name)): name for name in names}
    return {
        attribute: name_of[id(parameter)]
        for path, layer in classifier.named_modules()
        for attribute, parameter in layer.named_parameters(path, recurse=False, remove_duplicate=False)
        if id(parameter) in name_of
    }


def _gaussian(mean: torch.Tensor, std: torch.Tensor, generator: torch.Generator | None) -> torch.Tensor:
    if generator is None:
        # Filled flat, then laid out like the weight: PyTorch fills channels-last tensors slowly.
        noise = torch.randn(mean.numel(), device=mean.device).as_strided(mean.shape, std.stride())
    else:
        noise = torch.randn(mean.shape, generator=generator).to(mean.device)
    value = torch.addcmul(mean, std, noise)
    # Arithmetic drops channels-last from a filter over one channel, and pooling is then far slower.
    return value if value.stride() == mean.stride() else torch.empty_like(mean).copy_(value)


class BayesianNetwork(nn.Module):
    """A classifier with Gaussian weights: each w ~ N(m, exp(s)^2), where m is the classifier's own weight.

    The network's code is left as it is, and a draw is swapped in for the length of a call. `log_stds` holds s
    by the weight's name. With none, this is the deterministic baseline. `second` is an optional small network
    with which a detector compares the prediction.
    """

    def __init__(self, classifier: Classifier, log_stds: Weights, second: Classifier | None = None) -> None:
        super().__init__()
        self.classifier = classifier
        self.second = second
        self.spec, self.task = classifier.spec, classifier.task
        self.names = [name for name in gaussian_parameters(classifier.body) if name in log_stds]
        self.log_stds = nn.ParameterList(
            torch.empty_like(mean).copy_(log_stds[name])
            for name, mean in zip(self.names, self.means(), strict=True)
        )
        self._weight_paths = _weight_paths(classifier, self.names)

    @property
    def device(self) -> torch.device:
        return self.classifier.device

    @property
    def differentiable(self) -> Classifier:
        """The classifier, or the second network for a model that has no gradient."""
        return self.second if self.second is not None and self.spec.no_gradient else self.classifier

    def means(self) -> list[torch.Tensor]:
        return [self.classifier.body.get_parameter(name) for name in self.names]

    def draw(self, generator: torch.Generator | None = None) -> dict[str, torch.Tensor]:
        """Draw one value for each weight, differentiable in m and s. `generator` must be a CPU one."""
        return {
            name: _gaussian(mean, log_std.exp(), generator)
            for name, mean, log_std in zip(self.names, self.means(), self.log_stds, strict=True)
        }

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Compute the logits under a fresh weight draw, which the whole batch shares."""
        return self.under(self.draw(), images)

    def under(self, drawn: Weights, images: torch.Tensor) -> torch.Tensor:
        """Compute the images' logits under the given draw of the weights."""
        swapped = {attribute: drawn[name] for attribute, name in self._weight_paths.items()}
        # PyTorch's own tying swaps a layer that has two names twice, and leaves the draw in it for good.
        return functional_call(self.classifier, swapped, (images,), tie_weights=False)

    def fixed(self, weights: Weights) -> Classifier:
        """Return an ordinary network in eval mode that holds these weights, and the means for the rest."""
        member = copy_network(self.classifier).eval().requires_grad_(False)
        set_weights(member.body, weights)
        return member

    def kl(self, prior_means: Weights, prior_std: float) -> torch.Tensor:
        """Compute KL(posterior || N(prior_means, prior_std^2)). A mean that is not given is zero.

        For the deterministic baseline only the term in m is left, which is weight decay.
        """
        total = torch.zeros((), device=self.device)
        for name, mean in gaussian_parameters(self.classifier.body).items():
            offset = mean - prior_means[name] if name in prior_means else mean
            total = total + offset.square().sum() / (2 * prior_std**2)
        for log_std in self.log_stds:
            constant = log_std.numel() * (math.log(prior_std) - 0.5)
            total = total + (2 * log_std).exp().sum() / (2 * prior_std**2) - log_std.sum() + constant
        return total

    def save(self, folder: Path) -> None:
        with replacing(folder) as partial:
            write_json(partial / "network.json", versioned(self.spec.model_dump()))
            write_tensors(partial / "means.safetensors", self.classifier.body.state_dict())
            write_tensors(partial / "log_stds.safetensors", dict(zip(self.names, self.log_stds, strict=True)))
            if self.second is not None:
                write_tensors(partial / "second.safetensors", self.second.body.state_dict())


def make_bayesian(classifier: Classifier, relative_std: float) -> BayesianNetwork:
    """Return a Bayesian network centred on the classifier's weights, with noise scaled to each filter's size.

    A layer's average size would swamp its nearly dead filters, and batch norm magnifies just those.
    """
    log_stds = {}
    for name, mean in noisy_parameters(classifier).items():
        scales = mean.detach().reshape(len(mean), -1).square().mean(1).sqrt().clamp(min=_SMALLEST_SCALE)
        log_stds[name] = (relative_std * scales).log().view(-1, *[1] * (mean.ndim - 1))
    return BayesianNetwork(classifier, log_stds)


def read_spec(folder: Path) -> NetworkSpec:
    """Read the NetworkSpec from a folder that `BayesianNetwork.save` wrote."""
    path = folder / "network.json"
    try:
        return NetworkSpec(**parse_versioned(path.read_bytes(), path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        keys = dict.fromkeys(problem["loc"][0] for problem in error.errors())
        raise InputError(f"{path} is damaged. Missing or invalid: {listing(keys)}.") from None


def load_network(folder: Path, device: torch.device, custom: nn.Module | None = None) -> BayesianNetwork:
    """Load a saved network, frozen and in eval mode. A custom network needs an instance as `custom`."""
    spec = read_spec(folder)
    classifier = load_classifier(spec, read_tensors(folder / "means.safetensors"), folder, custom)
    second = None
    if spec.second:
        second = load_classifier(spec.second, read_tensors(folder / "second.safetensors"), folder)
    log_stds = read_tensors(folder / "log_stds.safetensors")
    noisy = {} if spec.mode == "twin" else noisy_parameters(classifier)
    if _shapes(log_stds) != _shapes(noisy):
        raise InputError(f"The weight deviations in {folder} do not fit the network.")
    return BayesianNetwork(classifier, log_stds, second).to(device).eval().requires_grad_(False)


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items()}
