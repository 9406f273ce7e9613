"""Building networks by name. Names are looked up in fixed lists, so a stored name cannot run code."""

import inspect
import re
import sys
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import nn

from bater.core.errors import InputError, did_you_mean, listing, what_went_wrong
from bater.models.architectures import ARCHITECTURES
from bater.models.copies import copy_custom
from bater.models.hub import download_error, hub_folder
from bater.models.huggingface import build_huggingface, is_huggingface
from bater.runtime.description import CUSTOM, NetworkSpec
from bater.settings import ModelSettings

UNSTATED_LICENCE = "not stated by the publisher"
_LOADING = re.compile("pretrained|checkpoint|cache|model")

Size = tuple[int, int]


def is_published(name: str) -> bool:
    """Return whether the name is that of a timm or torchvision model."""
    return name.startswith(("timm/", "torchvision/"))


def build_body(spec: NetworkSpec, custom: nn.Module | None = None) -> nn.Module:
    """Build the bare network with untrained weights, or for a custom one return a copy of `custom`."""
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
        return copy_custom(custom)  # the caller may still be using theirs
    if spec.name in ARCHITECTURES:
        return ARCHITECTURES[spec.name](spec.shape, spec.outputs, spec.width)
    if is_published(spec.name):
        size = spec.shape[1:] if spec.resized else None
        heads = spec.auxiliary_heads and not spec.preprocessing
        body = build_published(spec.name, spec.outputs, size, heads, spec.config)
        return with_one_channel(body) if spec.preprocessing and spec.shape[0] == len(spec.mean) == 1 else body
    if is_huggingface(spec.name):
        return build_huggingface(spec.config, spec.outputs)
    raise InputError(
        f"model.name is {spec.name!r}.{did_you_mean(spec.name, ARCHITECTURES)} "
        f"It takes {', '.join(ARCHITECTURES)}, timm/NAME, torchvision/NAME or FILE.py:FUNCTION."
    )


def build_published(
    name: str,
    classes: int,
    size: Size | None = None,
    auxiliary_heads: bool = False,
    arguments: dict[str, Any] | None = None,
) -> nn.Module:
    """Build an untrained timm or torchvision network. One with a fixed input size is built for `size`.

    `arguments` are the `model_args` of a timm folder. Those that can name a file or an address are dropped.
    """
    try:
        if name.startswith("timm/"):
            own = {key: value for key, value in (arguments or {}).items() if not _LOADING.match(key)}
            return _timm(name.removeprefix("timm/"), size, **own | {"num_classes": classes})
        return _torchvision(name, classes, size, auxiliary_heads)
    except InputError:
        raise
    except Exception as error:
        images = " for images of {} x {}. Choose another size".format(*size) if size else ""
        raise InputError(f"model.name: {name} cannot be built{images}. {what_went_wrong(error)}") from None


def first_convolution(body: nn.Module) -> tuple[str, nn.Conv2d] | None:
    """Return the name of the network's first convolution with that layer, or None if it has none."""
    return next(((name, each) for name, each in body.named_modules() if isinstance(each, nn.Conv2d)), None)


def with_one_channel(body: nn.Module) -> nn.Module:
    """Make the network's first convolution take grey images, in place, and return the network."""
    if first := first_convolution(body):
        first[1].in_channels, first[1].weight = 1, nn.Parameter(first[1].weight[:, :1].detach().clone())
    return body


def _timm(model: str, size: Size | None, **options: Any) -> nn.Module:
    import timm

    # timm also takes hub addresses and folders as names, so the name is looked up first.
    config = timm_config(f"timm/{model}")
    model, _, revision = model.partition("@")
    if size and config.fixed_input_size:
        options["img_size"] = size
    if revision:
        options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{config.hf_hub_id}@{revision}"}
    return timm.create_model(model, **options)


def timm_config(name: str) -> Any:
    """Return timm's record of the weights called [timm/]NAME[.TAG][@REVISION]. Nothing is downloaded."""
    import timm

    model = name.removeprefix("timm/").partition("@")[0]
    _require_listed(name, model, timm.list_pretrained() + timm.list_models())
    return timm.get_pretrained_cfg(model) or timm.models.PretrainedCfg()


def _torchvision(name: str, classes: int, size: Size | None, auxiliary_heads: bool) -> nn.Module:
    from torchvision import models

    weights, takes = torchvision_weights(name), _torchvision_arguments(name)
    size = size or weights.meta["min_size"]
    wanted = {"image_size": size[0], "input_size": size}
    if "aux_logits" in takes:
        # Their own initialisation is slow, and warns that it is about to be dropped.
        wanted |= {"aux_logits": auxiliary_heads, "init_weights": False}
    options = {key: value for key, value in wanted.items() if key in takes}
    return models.get_model(_architecture(name), weights=None, num_classes=classes, **options)


def _architecture(name: str) -> str:
    return name.partition("/")[2].partition(".")[0]


def _torchvision_arguments(name: str) -> set[str]:
    """Return the names of the arguments that the class of a torchvision network takes."""
    from torchvision import models

    _require_listed(name, _architecture(name), models.list_models(models))
    builder = models.get_model_builder(_architecture(name))
    return set(inspect.signature(inspect.signature(builder).return_annotation).parameters)


def torchvision_weights(name: str) -> Any:
    """Return torchvision's record of the weights torchvision/NAME[.WEIGHTS_NAME], with no download."""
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


def transforms_input(name: str) -> bool:
    """Return whether torchvision has `transform_input` for this network, as for GoogLeNet and Inception."""
    return name.startswith("torchvision/") and "transform_input" in _torchvision_arguments(name)


def require_plain_normalisation(model: ModelSettings) -> None:
    """Raise an InputError if `model.mean` is set for an unchanged network that may normalise twice."""
    if model.mean and model.mode == "unchanged" and transforms_input(model.name):
        raise InputError(
            f"model.mean is set, and {model.name} normalises its input a second time if it was built with "
            "transform_input=True, which its weights do not record. Build it as you trained it, and name "
            "that FILE.py:FUNCTION as the model. Or, if yours came from torchvision's pretrained one, with "
            "ImageNet's normalisation, empty model.mean and model.std in params.yaml."
        )


def _require_listed(name: str, model: str, known: list[str]) -> None:
    if model not in known:
        raise InputError(
            f"model.name is {name!r}, which that library does not have.{did_you_mean(model, known)}"
        )


def published_weights(name: str, size: Size | None = None) -> dict[str, torch.Tensor]:
    """Download the trained weights of a timm or torchvision model. timm adapts them to images of `size`."""
    library, _, model = name.partition("/")
    try:
        with redirect_stdout(sys.stderr):
            if library == "timm":
                return _timm(model, size, pretrained=True).state_dict()
            return dict(torchvision_weights(name).get_state_dict(check_hash=True, weights_only=True))
    except Exception as error:
        raise download_error(name, error) from None


def pinned_name(name: str) -> str:
    """Return the name under which a timm or torchvision model's published weights can never change.

    It has their tag, since a library's default moves, and for timm the commit of their repository.
    """
    if name.startswith("torchvision/"):
        return f"torchvision/{_architecture(name)}.{torchvision_weights(name).name}"
    config, (name, at, revision) = timm_config(name), name.partition("@")
    if not config.has_weights:
        raise InputError(f"{name} has no published weights. Give yours with --weights.")
    if config.tag and "." not in name:
        name += f".{config.tag}"
    if not config.hf_hub_id:
        return name
    return f"{name}@{hub_folder(config.hf_hub_id + at + revision, ['model.safetensors']).name}"


def published_licence(name: str) -> str:
    """Return the licence that the library records for a timm or torchvision model's published weights."""
    timm = name.startswith("timm/")
    return (
        timm_config(name).license if timm else torchvision_weights(name).meta.get("license")
    ) or UNSTATED_LICENCE


def fine_tuned_licence(published: str) -> str:
    """Return the licence to record for the user's own weights, given that of the published ones, if any."""
    return published and f"the user's own; if fine-tuned from the published weights, also {published}"


def usual_normalisation(name: str, body: nn.Module) -> tuple[list[float], list[float]]:
    """Return the mean and standard deviation of the input that the network's publisher trained it with."""
    if name.startswith("timm/"):
        published: Any = body.pretrained_cfg
        return list(published["mean"]), list(published["std"])
    if transforms_input(name):
        # torchvision loads their weights with `transform_input`, which turns ImageNet's values into these.
        return [0.5] * 3, [0.5] * 3
    if name.startswith("torchvision/"):
        declared = torchvision_weights(name).transforms()
        return list(declared.mean), list(declared.std)
    return [0.0], [1.0]
