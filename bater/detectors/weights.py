"""A detector's networks as stored tensors. The draws themselves are kept: seeds differ between machines."""

import math
from collections.abc import Mapping

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from bater.core.errors import InputError, listing
from bater.models.bayesian import BayesianNetwork, noisy_parameters
from bater.models.classifier import load_classifier
from bater.models.copies import copy_custom
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import read_tensors
from bater.models.witness import RandomisedWitness, Witness
from bater.runtime.alarms import WITNESS
from bater.runtime.folder import DetectorFolder
from bater.signals import signal_class

# Far above the float rounding between devices, and far below the effect of another activation or scaling.
_PROBE_TOLERANCE = 2e-3
# The chance that an untrained layer is taken for a trained one.
_CHANCE = 1e-9


class OtherWeightsError(InputError):
    """The caller's network holds trained weights, and the detector was fitted for others."""


@torch.no_grad()
def model_parts(models: Mapping[str, Model], with_draws: bool) -> dict[str, dict[str, torch.Tensor]]:
    """Return the tensors to save: each network, the classifier's other draws, and an output to check."""
    model = models[CLASSIFIER]
    base = model.predictors[0]
    draws = {
        f"{number}/{name}": weight
        for number, member in enumerate(model.passes if with_draws else [])
        for name, weight in noisy_parameters(member).items()
        if member is not base
    }
    images = base.probe_images()
    probe = {"images": images, "log_probabilities": _in_float32(model, images)}
    others = {name: each.passes[0].body.state_dict() for name, each in models.items() if name != CLASSIFIER}
    return {"network": base.body.state_dict(), "draws": draws, "probe": probe, **others}


@torch.no_grad()
def read_models(stored: DetectorFolder, custom: nn.Module | None) -> dict[str, Model]:
    """Rebuild a saved detector's models on the CPU.

    The classifier's code comes from the caller or a library, so it is checked against a stored output.
    """
    model = _classifier(stored, custom)
    if absent := [name for name in stored.description.layers if name not in model.layer_sizes]:
        raise InputError(
            f"The detector in {stored.folder} reads the layers {listing(absent)}, "
            "which this network does not run."
        )
    probe = read_tensors(stored.file("probe"))
    found, expected = _in_float32(model, probe["images"]), probe["log_probabilities"]
    if not torch.allclose(found, expected, rtol=_PROBE_TOLERANCE, atol=_PROBE_TOLERANCE):
        raise InputError(
            f"This network takes the weights in {stored.folder}, but computes something else than the one "
            "that the detector was fitted for. Use the same code, or fit the detector again."
        )
    models = {CLASSIFIER: model}
    for name, spec in stored.description.other_networks.items():
        network = load_classifier(spec, read_tensors(stored.file(name)), stored.folder)
        models[name] = Witness(network) if name == WITNESS else Model([network])
    if stored.description.randomisation is not None:
        models[WITNESS] = RandomisedWitness(model, stored.description.randomisation)
    return models


def _in_float32(model: Model, images: torch.Tensor) -> torch.Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return model(images)


def _classifier(stored: DetectorFolder, custom: nn.Module | None) -> Model:
    spec = stored.description.network
    weights, unchanged = read_tensors(stored.file("network")), spec.mode == "unchanged"
    base = BayesianNetwork(load_classifier(spec, weights, stored.folder, custom), {})
    if unchanged and custom is not None and not (_untrained(custom, spec.outputs) or _holds(custom, weights)):
        raise OtherWeightsError(
            f"The detector in {stored.folder} was fitted for other weights than this network has, so its "
            "labels would not be your model's. After retraining, fit the detector again with `dvc repro`. To "
            f"scan with the earlier model, load {stored.folder / 'network.safetensors'} into the network."
        )
    # The saved network is the user's own in unchanged mode, and otherwise the first pass.
    numbers = range(0 if unchanged else 1, 1 if spec.mode == "twin" else stored.description.sample.passes)
    noisy, draws = noisy_parameters(base.classifier), read_tensors(stored.file("draws"))
    reads_passes = any(signal_class(name).reads_passes for name in stored.description.signals)
    if unchanged and not draws and not reads_passes:
        return Model([base.classifier])
    expected = {f"{number}/{name}": weight.shape for number in numbers for name, weight in noisy.items()}
    if {key: weight.shape for key, weight in draws.items()} != expected:
        raise InputError(f"The weight draws in {stored.folder} do not fit the network.")
    saved = base.classifier
    drawn = [base.fixed({name: draws[f"{number}/{name}"] for name in noisy}) for number in numbers]
    return Model(drawn, saved) if unchanged else Model([saved, *drawn])


def _holds(network: nn.Module, weights: Mapping[str, torch.Tensor]) -> bool:
    """Return whether the network has these weights, as rounded to its own precision."""
    state = getattr(network, "_orig_mod", network).state_dict()
    return all(
        torch.equal(value, weights[name].to(value))
        for name, value in state.items()
        if name in weights and value.is_floating_point()
    )


def _heads(network: nn.Module, outputs: int) -> list[torch.Tensor]:
    """Return the weights of the linear and convolution layers that have as many outputs as a head."""
    layers = (each for each in network.modules() if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d))
    return [
        each.weight for each in layers if len(each.weight) == outputs or (len(each.weight), outputs) == (1, 2)
    ]


def _untrained(network: nn.Module, outputs: int) -> bool:
    """Return whether the network is as its constructor left it, so that it only supplies the code.

    Either all its biases and scales are still constant, or its head has PyTorch's initial weights.
    """
    if any(map(is_lazy, network.parameters())):
        return True
    vectors = [each for each in network.parameters() if each.ndim == 1 and len(each) > 1]
    if vectors and all(each.min() == each.max() for each in vectors):
        return True
    # A copy in eval mode, since reading a weight under spectral norm would change the caller's network.
    return bool(found := _heads(copy_custom(network).eval(), outputs)) and all(
        map(_fills_initial_range, found)
    )


def _fills_initial_range(weight: torch.Tensor) -> bool:
    """Return whether the largest weight lies just under 1 / sqrt(inputs), as that of a uniform draw does."""
    largest = float(weight.abs().max()) * math.sqrt(weight[0].numel())
    rounding = torch.finfo(weight.dtype).eps
    return _CHANCE ** (1 / weight.numel()) - rounding < largest <= 1 + rounding
