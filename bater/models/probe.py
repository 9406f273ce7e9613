"""Checks, on a few random images, that a network behaves as the later stages assume."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from bater.core.errors import InputError, listing
from bater.core.seeds import step_seed
from bater.models.catalogue import build_body
from bater.models.classifier import Classifier, load_classifier, refusing
from bater.models.copies import copy_network
from bater.models.factory import Factory
from bater.models.layers import resolve_layers
from bater.models.model import Model
from bater.models.tensors import read_tensors, write_tensors
from bater.runtime.description import NetworkSpec

# Shares of the largest logit. Another batch size takes other kernels, which round differently.
_REPEAT_TOLERANCE, _BATCH_TOLERANCE = 1e-5, 1e-3
# An untrained network's logits may be near underflow, where rounding is no longer in proportion.
_LEAST_SCALE = 1e-20
# A random choice, such as that of stochastic depth, may come out the same for several calls.
_REPEATS_IF_RANDOM = 30
# Autograd's steps that only rearrange, scale or average what they are given.
_PASSING_ON = re.compile(
    r"(View|UnsafeView|Reshape\w*?|Squeeze|Unsqueeze|Select|Slice|Index|Clone|ToCopy|Cat|Stack|Permute|Transpose"
    r"|Mul|Div|Add|Clamp|Mean|Sum|Log)Backward\d*"
)
# A reciprocal is the last step of 1 / (1 + exp(-z)).
_SIGMOIDS = {"Sigmoid", "Hardsigmoid", "LogSigmoid", "Reciprocal"}


def probe_network(classifier: Classifier, layers: list[str], factory: Factory | None = None) -> None:
    """Raise an InputError, with the cause and the remedy, unless every stage can use this classifier.

    `layers` are those of `detector.layers`, and `factory` builds a custom network. The classifier and
    PyTorch's random generator are left as they were.
    """
    trains = classifier.spec.mode != "unchanged"
    with torch.random.fork_rng([]):
        # A stream of its own, or a second build could repeat the draws of the first.
        torch.default_generator.manual_seed(step_seed(0, "probe"))
        with refusing("cannot be copied once it has run", "Do not keep activations in its attributes."):
            classifier = copy_network(classifier).eval().requires_grad_(False)
        if trains:
            _fill_zero_weights(classifier)
        images = _unlike_images(classifier.spec.shape)
        logits = _repeatable_logits(classifier, images)
        _require_independence_of_the_batch(classifier, images, logits)
        gradient = images if classifier.spec.no_gradient else _pixel_gradient(classifier, images)
        _require_reloading(classifier, images, logits, factory)
        _require_readable_layers(classifier, images[:1], layers)
        if trains:
            # Until batch norm has statistics, a new network's gradient may underflow in eval mode.
            gradient = gradient.abs() + _training_gradient(classifier, images, logits).abs()
    if not gradient.any():
        raise InputError(
            "model.name: the gradient that reaches the image is zero, so no attack can be made. Remove any "
            "rounding or thresholding from the network, and check that its weights are the trained ones."
        )


def _fill_zero_weights(classifier: Classifier) -> None:
    """Randomise all-zero weights, as training would: a layer of zeros hides all that comes before it."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in classifier.named_parameters():
        if not name.endswith("bias") and not weight.any():
            weight.copy_(0.1 * torch.rand(weight.shape, generator=generator))


def _unlike_images(shape: tuple[int, int, int]) -> torch.Tensor:
    """Return two random images, one dark and faint, so that the batch's statistics are those of neither."""
    images = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    images[1] *= 0.2
    return images


def _differ(logits: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    allowed = tolerance * expected.abs().max().clamp(min=_LEAST_SCALE)
    return logits.shape != expected.shape or not bool((logits - expected).abs().max() <= allowed)


@torch.no_grad()
def _repeatable_logits(classifier: Classifier, images: torch.Tensor) -> torch.Tensor:
    with refusing("fails when it is called again", "It must keep no state between calls."):
        state = torch.get_rng_state()
        logits = classifier(images)
        if not logits.isfinite().all():
            raise InputError(
                "model.name: the network returns NaN or infinite logits. "
                "Check its weights, model.mean and model.std."
            )
        repeats = 1 if torch.equal(state, torch.get_rng_state()) else _REPEATS_IF_RANDOM
        if any(_differ(classifier(images), logits, _REPEAT_TOLERANCE) for _ in range(repeats)):
            raise InputError(
                "model.name: in eval mode the network gives two answers for the same images. Make dropout "
                "and any other noise follow the mode, as in F.dropout(x, p, training=self.training)."
            )
    return logits


@torch.no_grad()
def _require_independence_of_the_batch(
    classifier: Classifier, images: torch.Tensor, logits: torch.Tensor
) -> None:
    mend = "It must take a batch of any size: flatten with flatten(1), not with squeeze() or a fixed size."
    with refusing("fails on a batch of one image", mend):
        alone = torch.cat([classifier(image[None]) for image in images])
    if _differ(alone, logits, _BATCH_TOLERANCE):
        norms = [
            name
            for name, layer in classifier.body.named_modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
            and (layer.training or layer.running_mean is None)
        ]
        raise InputError(
            "model.name: the network answers an image otherwise alone than in a batch, so a verdict would "
            "depend on the other images. "
            + (
                f"Let {listing(norms, 3)} use running statistics in eval mode (track_running_stats=True)."
                if norms
                else "Remove what works across the batch, such as a mean over all axes, or attention "
                "without batch_first=True."
            )
        )


@torch.enable_grad()
def _pixel_gradient(classifier: Classifier, images: torch.Tensor) -> torch.Tensor:
    images = images.clone().requires_grad_()
    mend = "The attacks need its gradient, so it must be made of differentiable PyTorch operations."
    with refusing("cannot be differentiated", mend):
        logits = classifier.own_logits(images)
        gradient = _gradient(logits, images)
    if gradient is None:
        raise InputError(
            "model.name: no gradient reaches the image, and the attacks need one. Remove torch.no_grad() and "
            "detach() from the network's forward pass. To keep its weights frozen, set model.mode: unchanged."
        )
    last = _last_steps(logits.grad_fn)
    if last <= _SIGMOIDS and logits.shape[1] > 1:
        raise InputError(
            "model.name: the network ends in a sigmoid for each class. Remove it, and give --multi-label "
            "(served.multi_label) unless you serve just the highest class."
        )
    if last <= _SIGMOIDS:
        raise InputError("model.name: the network returns a probability. Remove its last sigmoid.")
    return gradient


@torch.enable_grad()
def _training_gradient(classifier: Classifier, images: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Compute the pixels' gradient in training mode, in which the weights take a gradient too."""
    images = images.clone().requires_grad_()
    mend = "Check data.size, or keep it in eval mode with model.mode: unchanged."
    with refusing("fails in training mode", mend):
        logits = classifier.train().requires_grad_(True)(images)
        gradient = _gradient(logits, images)
    if logits.shape != expected.shape or gradient is None:
        raise InputError(
            f"model.name: in training mode the network must return {expected.shape[1]} logits an image, with "
            "a gradient, as it does in eval mode. Or set model.mode: unchanged, which never trains it."
        )
    return gradient


def _gradient(logits: torch.Tensor, images: torch.Tensor) -> torch.Tensor | None:
    if logits.requires_grad:
        # Unequal weights, since logits may have a constant sum.
        logits.backward(torch.randn(logits.shape, generator=torch.Generator().manual_seed(0)))
    return images.grad


def _last_steps(node: Any) -> set[str]:
    """Return autograd's names for the last steps before this node that do more than pass values on."""
    found, seen, waiting = set(), set(), [node]
    while waiting:
        if (node := waiting.pop()) is None or node in seen:
            continue
        seen.add(node)
        if _PASSING_ON.fullmatch(node.name()):
            waiting += [earlier for earlier, _ in node.next_functions]
        else:
            found.add(node.name().partition("Backward")[0])
    return found


@torch.no_grad()
def random_weights(factory: Factory, spec: NetworkSpec) -> list[str]:
    """Return the names of the weights that the factory leaves random, or none if they change no logit."""
    # Many scripts set a seed, under which random weights would come out the same twice.
    with torch.random.fork_rng([]), patch("torch.manual_seed"):
        first, second = (
            Classifier(spec, build_body(spec, factory(spec.outputs)).cpu().float()).eval() for _ in range(2)
        )
        if torch.equal(first(images := first.probe_images()), second(images)):
            return []
    others = dict(second.body.named_parameters())
    return [name for name, value in first.body.named_parameters() if not torch.equal(value, others[name])]


def require_loaded_weights(factory: Factory, spec: NetworkSpec) -> None:
    """Raise an InputError if the factory leaves any weights random. Call it when no file replaces them."""
    if random := random_weights(factory, spec):
        raise InputError(
            f"model.name: the function loads no weights into {listing(random, 3)}, which stay random. Load "
            "your trained weights in the function, or give their file with --weights (model.weights)."
        )


@torch.no_grad()
def _require_reloading(
    classifier: Classifier, images: torch.Tensor, logits: torch.Tensor, factory: Factory | None
) -> None:
    spec, mend = classifier.spec, "Its state_dict() must hold tensors, and nothing else."
    with refusing("cannot be saved and loaded", mend), TemporaryDirectory() as folder:
        write_tensors(file := Path(folder, "weights.safetensors"), classifier.body.state_dict())
        custom = factory(spec.outputs) if factory else None
        loaded = load_classifier(spec, read_tensors(file), "a saved copy", custom).eval()
        if _differ(loaded(images), logits, _BATCH_TOLERANCE):
            raise InputError(
                "model.name: built again and given the same weights, the network computes something else. "
                "All that it draws at random must be in its state_dict(): keep tensors with register_buffer, "
                "and layers in an nn.ModuleList, not in a plain list."
            )


def _require_readable_layers(classifier: Classifier, image: torch.Tensor, wanted: list[str]) -> None:
    with refusing("has layers that cannot be read", "Name others in detector.layers."), torch.no_grad():
        Model([classifier]).run([classifier], image, resolve_layers(classifier, wanted))
