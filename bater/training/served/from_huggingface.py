"""A transformers model from the hub or a local folder, whose image processor declares its preprocessing."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from bater.core.errors import InputError, listing
from bater.core.tensors import read_tensors
from bater.networks.huggingface import (
    HuggingFaceBody,
    build_huggingface,
    model_class,
    parse_config,
    plain_config,
    quiet_transformers,
)
from bater.training.served.declared import Declared, Pipeline
from bater.training.weights import implied_classes, read_weights, without_wrapper_prefix


def load_huggingface(name: str, weights: Path | None) -> Declared:
    """Load hf/ORG/NAME, or the folder `weights`. A file as `weights` replaces the published weights."""
    if weights is not None and weights.is_dir():
        source, weights = str(weights), None
    elif re.fullmatch(r"hf(/\w[\w.-]*){2}", name):
        source = name.removeprefix("hf/")
    else:
        raise InputError(
            f"model.name is {name!r}. Name a Hugging Face model as hf/ORG/NAME, or as hf with model.weights "
            "set to the folder that save_pretrained wrote."
        )
    with quiet_transformers() as transformers:
        try:
            return _load(transformers, source, weights)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Could not load the Hugging Face model {source}: {error}") from None


def _load(transformers: Any, source: str, weights: Path | None) -> Declared:
    file = _find(source, "config.json")
    if file is None:
        raise InputError(f"{source} has no config.json. Check model.name and model.weights.")
    declared = json.loads(file.read_bytes())
    config = plain_config(declared)
    labels = declared.get("id2label") or {}
    names = [str(labels[index]) for index in sorted(labels, key=int)]
    if all(re.fullmatch(r"LABEL_\d+", name) for name in names):  # transformers' placeholders
        names = []
    state = _published(source) if weights is None else read_weights(weights)
    body = _with_weights(config, state, weights or source)
    return Declared(
        body, _pipeline(transformers, source, config.get("num_channels", 3)), names, config=config
    )


def _find(source: str, file: str) -> Path | None:
    """A file of the folder or the hub repository, or None if it has none of that name."""
    from transformers.utils import cached_file

    if Path(source).is_dir():
        return Path(source, file) if Path(source, file).is_file() else None
    found = cached_file(source, file, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def _published(source: str) -> dict[str, torch.Tensor]:
    # Read here, since from_pretrained also follows adapters and asks the hub to convert pickles.
    if whole := _find(source, "model.safetensors"):
        return read_tensors(whole)
    index = _find(source, "model.safetensors.index.json")
    if index is None:
        raise InputError(
            f"{source} has no model.safetensors, and bater reads no pickle, which can run code. "
            "Save the model with save_pretrained, and set model.weights to that folder."
        )
    state: dict[str, torch.Tensor] = {}
    for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
        state |= read_tensors(_find(source, shard) or Path(source, shard))
    return state


def _with_weights(config: dict[str, Any], state: dict[str, torch.Tensor], origin: object) -> HuggingFaceBody:
    with torch.device("meta"):
        outline = build_huggingface(config, 2).model
    state = without_wrapper_prefix(state, outline)
    # transformers translates the key names of files to those of its current classes.
    model, report = model_class(config).from_pretrained(
        None,
        config=parse_config(config, implied_classes(outline, state) or 2),
        state_dict=state,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if unloaded := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise InputError(
            f"The weights in {origin} do not fit a {type(model).__name__}. "
            f"Weights missing or of another shape: {listing(unloaded, 3)}."
        )
    return HuggingFaceBody(model)


def _pipeline(transformers: Any, source: str, channels: int) -> Pipeline | None:
    if not (_find(source, "preprocessor_config.json") or _find(source, "processor_config.json")):
        return None
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)

    def transform(image: Image.Image) -> torch.Tensor:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    def per_channel(key: str, default: float) -> list[float]:
        values = getattr(processor, key, None) if getattr(processor, "do_normalize", False) else None
        return torch.tensor(values or default, dtype=torch.float64).expand(channels).tolist()

    shape = transform(Image.new("L" if channels == 1 else "RGB", (64, 48))).shape
    if len(shape) != 3:
        raise InputError(
            f"The model in {source} takes patches or tokens, and bater needs one that takes pixels."
        )
    resample = getattr(processor, "resample", None)
    resample = Image.Resampling.BILINEAR if resample is None else resample
    return Pipeline(
        transform=transform,
        resizes=_resizes(processor),
        crop=list(shape[1:]),
        interpolation=(Image.Resampling(resample) if isinstance(resample, int) else resample).name.lower(),
        mean=per_channel("image_mean", 0.0),
        std=per_channel("image_std", 1.0),
    )


def _resizes(processor: Any) -> list[list[int]]:
    """What the processor's `size` may mean: some resize to it, and some to more and then crop to it."""
    size = dict(processor.size or {})
    sides = [size.get(key) or size.get("shortest_edge") for key in ("height", "width")]
    fractions = [1, getattr(processor, "crop_pct", None) or 224 / 256]
    scaled = [[int(side / fraction) for side in sides if side] for fraction in fractions]
    return [resize for both in scaled if both for resize in (both[:1], both)]
