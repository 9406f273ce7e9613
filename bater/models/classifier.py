"""`Classifier`, a network with its input normalisation, and the loading of its weights and logits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from bater.core.errors import InputError, listing, what_went_wrong
from bater.models.catalogue import build_body
from bater.models.tensors import row_major
from bater.runtime.description import CUSTOM, ONNX, NetworkSpec
from bater.runtime.task import SINGLE_LABEL


def read_logits(output: Any, images: int, classes: int) -> torch.Tensor:
    """Extract the logits, images x outputs, from a network's tensor, `.logits`, dictionary or tuple.

    Of several unnamed matrices the first is taken. If their sizes differ, it must have `classes` columns.
    """
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        output = output.get("logits", list(output.values()))
    parts = output if isinstance(output, tuple | list) else [output]
    found = [matrix for part in parts if (matrix := _as_matrix(part, images)) is not None]
    if len({matrix.shape for matrix in found}) > 1:
        found = [matrix for matrix in found if matrix.shape[1] == classes]
    if not found:
        raise InputError(
            f"model.name: for {images} images the network returns {_describe(output)}. It must return one "
            "tensor of logits, images x classes, alone or under the name `logits`."
        )
    return found[0].float() if found[0].element_size() < 4 else found[0]


def for_each_class(logits: torch.Tensor) -> torch.Tensor:
    """Return a logit for each class. A single z becomes (0, z), which gives class 1 the sigmoid of z."""
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def _as_matrix(output: Any, images: int) -> torch.Tensor | None:
    if not (isinstance(output, torch.Tensor) and output.is_floating_point()):
        return None
    if output.ndim == 2 and output.shape[0] == images:
        return output
    # A last convolution leaves axes of one value, and `squeeze()` drops a lone image's or logit's axis.
    has_rows = output.shape[:1] == (images,) or (images == 1 and output.ndim < 2)
    return output.reshape(images, -1) if has_rows and sum(n > 1 for n in output.shape[1:]) < 2 else None


def _describe(output: Any) -> str:
    if isinstance(output, torch.Tensor):
        return f"a {str(output.dtype).removeprefix('torch.')} tensor of shape {list(output.shape)}"
    if isinstance(output, tuple | list):
        return " and ".join(map(_describe, output)) or "nothing"
    return f"a {type(output).__name__}"


class Classifier(nn.Module):
    """Normalises images in [0, 1], N x C x H x W, and maps them to logits with the network `body`."""

    mean: torch.Tensor
    std: torch.Tensor
    members: torch.Tensor
    thresholds: torch.Tensor
    task = SINGLE_LABEL

    def __init__(self, spec: NetworkSpec, body: nn.Module) -> None:
        super().__init__()
        self.spec = spec
        # Channels-last convolutions are faster, but they break the `view` calls in many users' networks.
        as_it_is = spec.name in (CUSTOM, ONNX) or any(map(_breaks_in_channels_last, body.modules()))
        self.body = body if as_it_is else body.to(memory_format=torch.channels_last)
        for name, values in {"mean": spec.mean, "std": spec.std}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1), False)
        if (labels := spec.multi_label) is not None:
            self.register_buffer("members", torch.from_numpy(labels.members()), False)
            self.register_buffer("thresholds", torch.tensor(labels.thresholds).logit().float(), False)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.class_logits(self.own_logits(images))

    def class_logits(self, own: torch.Tensor) -> torch.Tensor:
        """Turn the result of `own_logits` into a logit for each class, or for each set of labels."""
        return (
            for_each_class(own) if self.spec.multi_label is None else (own - self.thresholds) @ self.members.T
        )

    def own_logits(self, images: torch.Tensor) -> torch.Tensor:
        """Compute the logits as the network gives them, N x outputs. Two classes may have just one."""
        # Three means spread a grey image over the three channels that published networks take.
        inputs = (images - self.mean) / self.std
        if self.spec.preprocessing is not None and self.spec.preprocessing.bgr:
            inputs = inputs.flip(1)
        output = self.body(row_major(inputs) if self.spec.name == CUSTOM else inputs)
        return read_logits(output, images.shape[0], len(self.spec.output_names))

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def probe_images(self, count: int = 2) -> torch.Tensor:
        """Return fixed random images, for measuring layers and checking what a loaded network computes."""
        generator = torch.Generator().manual_seed(0)
        return torch.rand(count, *self.spec.shape, generator=generator, dtype=torch.float32).to(self.device)


def _breaks_in_channels_last(layer: nn.Module) -> bool:
    """Return whether the layer is a strided 1 x 1 convolution over few channels.

    FastViT and MobileOne start with one. In channels-last, PyTorch 2.14's AVX2 kernel for its weights'
    gradient corrupts memory.
    """
    return (
        isinstance(layer, nn.Conv2d)
        and layer.kernel_size == (1, 1)
        and layer.stride != (1, 1)
        and layer.in_channels < 8
    )


def load_classifier(
    spec: NetworkSpec, weights: Mapping[str, torch.Tensor], origin: object, custom: nn.Module | None = None
) -> Classifier:
    """Build on the CPU the classifier that `spec` describes, with these weights. Errors name `origin`."""
    # The initial weights are about to be replaced, so leave the caller's generator be.
    with torch.random.fork_rng([]):
        if spec.name == ONNX:
            from bater.models.onnx_body import OnnxBody  # late, since it needs an extra

            body: nn.Module = OnnxBody(weights["graph"], with_copy=not spec.no_gradient)
        else:
            body = build_body(spec, custom).cpu().float()
    load_weights(body, weights, origin)
    return Classifier(spec, body)


def load_weights(body: nn.Module, weights: Mapping[str, torch.Tensor], origin: object) -> None:
    """Load every weight into the network, or raise an InputError that lists those that do not fit."""
    # A lazy layer takes its shape from the weights.
    own = {
        name: weights.get(name, torch.empty(1)) if is_lazy(value) else value
        for name, value in body.state_dict().items()
    }
    present = {name: value for name, value in own.items() if name in weights}
    # A tied weight is saved under one of its names, and old checkpoints lack the batch counters.
    loaded = {value.data_ptr() for value in present.values()}
    problems = {
        "missing": [
            name
            for name, value in own.items()
            if value.data_ptr() not in loaded and not name.endswith("num_batches_tracked")
        ],
        "not in the network": [name for name in weights if name not in own],
        "of another shape": [
            f"{name} ({list(weights[name].shape)}, not {list(value.shape)})"
            for name, value in present.items()
            if weights[name].shape != value.shape
        ],
    }
    if found := [f"{kind}: {listing(names, 3)}" for kind, names in problems.items() if names]:
        raise InputError(f"The weights in {origin} do not fit the network. Weights {'; '.join(found)}.")
    set_weights(body, weights)


def set_weights(body: nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    """Overwrite the named weights of the network, and keep the rest."""
    # The network's own dictionary carries its layers' versions, without which MNASNet refuses to load.
    state = body.state_dict()
    state.update(weights)
    body.load_state_dict(state)


@contextmanager
def refusing(fault: str, mend: str) -> Iterator[None]:
    """Turn whatever the network's own code raises into an InputError that states the fault and its remedy."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"model.name: the network {fault}. {mend} {what_went_wrong(error)}") from None


def count_outputs(classifier: Classifier, size_key: str = "data.size") -> int:
    """Return the number of logits for an image. Raise an InputError if the network fails or gives a softmax.

    `size_key` is the parameter that sets the images' size, for the message.
    """
    shape = " x ".join(map(str, classifier.spec.shape))
    with refusing(f"fails on images of {shape}", f"Check {size_key} and data.channels."), torch.no_grad():
        logits = classifier.own_logits(classifier.probe_images())
    if (logits >= 0).all() and torch.allclose(logits.sum(1), torch.ones(len(logits)), atol=1e-5):
        raise InputError("model.name: the network returns probabilities. Remove its last softmax.")
    return logits.shape[1]
