"""Networks by name. A name is only ever looked up in a fixed list, so a stored one cannot run code."""

import copy
import re
import sys
from contextlib import redirect_stdout
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from torch import nn

from bater.core.errors import InputError, did_you_mean, listing
from bater.networks.architectures import ARCHITECTURES
from bater.networks.huggingface import build_huggingface, is_huggingface
from bater.settings import Mode, Preprocessing

CUSTOM = "custom"
IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_INCEPTIONS = ("torchvision/googlenet", "torchvision/inception_v3")


class NetworkSpec(BaseModel):
    """Everything but the weights that is needed to build a network again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    width: float = 1.0
    mode: Mode = "bayesian"
    classes: list[str]
    shape: tuple[int, int, int]
    mean: list[float] = [0.0]
    std: list[float] = [1.0]
    # data.white_level, with which its images were read.
    white_level: int = 0
    # The rest is for a served model. `config` is a Hugging Face model's, as plain data.
    preprocessing: Preprocessing | None = None
    config: dict[str, Any] | None = None
    second: "NetworkSpec | None" = None
    # How many weights get noise, counted from the input. 0 is all.
    noisy_weights: int = 0


def is_published(name: str) -> bool:
    """Whether the name is that of a timm or torchvision model."""
    return name.startswith(("timm/", "torchvision/"))


def build_body(spec: NetworkSpec, custom: nn.Module | None = None) -> nn.Module:
    """The bare network, with untrained weights. A custom one is a copy of the caller's."""
    if spec.name == CUSTOM:
        if callable(custom) and not isinstance(custom, nn.Module):
            raise InputError(
                "The network must be an instance. Call the function or class, and pass its result."
            )
        if not isinstance(custom, nn.Module):
            raise InputError(
                "This is a custom network, and bater never imports code that a stored file names. Pass an "
                "instance, as in bater.load(folder, network=MyNetwork()), or use --network FILE.py:FUNCTION."
            )
        return copy.deepcopy(custom)  # the caller may still be using theirs
    if spec.name in ARCHITECTURES:
        return ARCHITECTURES[spec.name](spec.shape, len(spec.classes), spec.width)
    if is_published(spec.name):
        return build_published(spec.name, len(spec.classes), served=spec.preprocessing is not None)
    if is_huggingface(spec.name):
        return build_huggingface(spec.config, len(spec.classes))
    raise InputError(
        f"model.name is {spec.name!r}.{did_you_mean(spec.name, ARCHITECTURES)} "
        "It takes lenet, vgg16, timm/NAME, torchvision/NAME or FILE.py:FUNCTION."
    )


def build_published(name: str, classes: int, served: bool) -> nn.Module:
    """A timm or torchvision network with untrained weights. A `served` one is built for inference only."""
    if name.startswith("timm/"):
        return _timm(name.removeprefix("timm/"), num_classes=classes)
    return _torchvision(name, classes, served)


def _timm(model: str, **options: Any) -> nn.Module:
    import timm

    # timm also takes hub addresses and folders as names.
    architecture = model.partition(".")[0] if re.fullmatch(r"[\w.]+", model) else model
    _require_listed(f"timm/{model}", architecture, timm.list_models())
    if "." in model:
        _require_listed(f"timm/{model}", model, timm.list_pretrained())
    return timm.create_model(model, **options)


def _torchvision(name: str, classes: int, served: bool) -> nn.Module:
    from torchvision import models

    weights = torchvision_weights(name)
    architecture, _, tag = name.removeprefix("torchvision/").partition(".")
    options: dict[str, Any] = {"num_classes": classes}
    if architecture.startswith("vit_") and (tag or served):
        options["image_size"] = weights.meta["min_size"][0]
    if is_inception(name) and served:
        options |= {"aux_logits": False, "init_weights": False}  # only training uses the auxiliary heads
    return models.get_model(architecture, weights=None, **options)


def torchvision_weights(name: str) -> Any:
    """torchvision's record of the weights called torchvision/NAME[.WEIGHTS_NAME]. Nothing is downloaded."""
    from torchvision import models

    architecture, dot, tag = name.removeprefix("torchvision/").partition(".")
    _require_listed(name, architecture, models.list_models(models))
    published = models.get_model_weights(architecture).__members__
    tag = tag.upper() if dot else "DEFAULT"
    if tag not in published:
        raise InputError(
            f"model.name is {name!r}, but the weights of {architecture} are {listing(published)}."
        )
    return published[tag]


def is_inception(name: str) -> bool:
    """Whether it is torchvision's GoogLeNet or Inception, with auxiliary heads and inputs in [-1, 1]."""
    return name.partition(".")[0] in _INCEPTIONS


def _require_listed(name: str, model: str, known: list[str]) -> None:
    if model not in known:
        raise InputError(
            f"model.name is {name!r}, which that library does not have.{did_you_mean(model, known)}"
        )


def published_weights(name: str) -> dict[str, torch.Tensor]:
    """Download the trained weights of a timm or torchvision model."""
    library, _, model = name.partition("/")
    try:
        with redirect_stdout(sys.stderr):
            if library == "timm":
                return _timm(model, pretrained=True).state_dict()
            return _published_by_torchvision(name)
    except Exception as error:
        raise InputError(
            f"Could not get the weights of {name}: {error}\n"
            "Set model.weights to a safetensors file of them, or model.pretrained to false."
        ) from None


def _published_by_torchvision(name: str) -> dict[str, torch.Tensor]:
    from torchvision import models

    weights = torchvision_weights(name)
    # torchvision would unpickle anything, so the file is first read as tensors only.
    state = dict(weights.get_state_dict(check_hash=True, weights_only=True))
    architecture = name.removeprefix("torchvision/").partition(".")[0]
    if not architecture.startswith("densenet"):
        return state
    with torch.random.fork_rng([]):  # DenseNet's files have older key names, which its builder translates
        return models.get_model(architecture, weights=weights).state_dict()


def usual_normalisation(name: str, body: nn.Module) -> tuple[list[float], list[float]]:
    """The mean and deviation that the network's publisher trained it with."""
    if name.startswith("timm/"):
        published: Any = body.pretrained_cfg
        return list(published["mean"]), list(published["std"])
    if is_inception(name):
        # Their weights take [-1, 1], and torchvision converts to that only when it loads them itself.
        return [0.5] * 3, [0.5] * 3
    return (IMAGENET_MEAN, IMAGENET_STD) if is_published(name) else ([0.0], [1.0])
