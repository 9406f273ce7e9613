"""Loading a transformers model from the hub or a local folder, with its image processor's steps."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from bater.core.errors import InputError, listing
from bater.models.catalogue import UNSTATED_LICENCE
from bater.models.hub import hub_folder
from bater.models.huggingface import (
    HuggingFaceBody,
    build_huggingface,
    model_class,
    parse_config,
    plain_config,
    quiet_transformers,
)
from bater.models.loaders.declared import Declared, Pipeline
from bater.models.tensors import read_tensors
from bater.models.weights import MERGE_THE_ADAPTER, implied_classes, read_weights, without_wrapper_prefix

_DESCRIPTIONS = ["config.json", "*processor_config.json", "adapter_config.json", "README.md"]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "*-of-*.safetensors"]


def download_huggingface(name: str, with_weights: bool) -> Path:
    """Download hf/ORG/NAME[@REVISION], and return its folder, which is named by its commit."""
    if not re.fullmatch(r"hf(/\w[\w.-]*){2}(@\w[\w./-]*)?", name):
        raise InputError(
            f"model.name is {name!r}. Name a Hugging Face model as hf/ORG/NAME, hf/ORG/NAME@REVISION, or as "
            "hf with model.weights set to the folder that save_pretrained wrote."
        )
    return hub_folder(name.removeprefix("hf/"), _DESCRIPTIONS + (_WEIGHTS if with_weights else []))


def load_huggingface(name: str, weights: Path | None) -> Declared:
    """Load hf/ORG/NAME, or the folder `weights`. A file as `weights` replaces the published weights."""
    with quiet_transformers() as transformers:
        if weights is not None and weights.is_dir():
            folder, name, weights = weights, str(weights), None
        else:
            folder = download_huggingface(name, weights is None)
        try:
            return _load(transformers, folder, name, weights)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Could not load the Hugging Face model {name}: {error}") from None


def _load(transformers: Any, folder: Path, source: str, weights: Path | None) -> Declared:
    if (folder / "adapter_config.json").is_file():
        raise InputError(f"{source} holds an adapter (adapter_config.json). {MERGE_THE_ADAPTER}")
    if not (folder / "config.json").is_file():
        raise InputError(f"{source} has no config.json. Check model.name and model.weights.")
    declared = json.loads((folder / "config.json").read_bytes())
    config = plain_config(declared)
    labels = declared.get("id2label") or {}
    names = [str(labels[index]) for index in sorted(labels, key=int)]
    if all(re.fullmatch(r"LABEL_\d+", name) for name in names):  # transformers' placeholders
        names = []
    state = _read_published_weights(folder, source) if weights is None else read_weights(weights)
    body = _with_weights(config, state, weights or source)
    _require_one_label(declared.get("problem_type"), body.model, source)
    pipeline = _pipeline(transformers, folder, config.get("num_channels", 3))
    return Declared(body, pipeline, names, config=config, licence=_licence(folder / "README.md"))


def _require_one_label(problem: str | None, model: Any, source: str) -> None:
    # One label that is on or off is a choice between two classes.
    if problem == "regression" or (problem == "multi_label_classification" and model.config.num_labels > 1):
        raise InputError(
            f"{source} is a {'regression' if problem == 'regression' else 'multi-label'} model: its "
            f"config.json has problem_type {problem}. Those are not supported yet. Name a model that gives "
            "each image one class."
        )


def _licence(card: Path) -> str:
    """Return the licence in a model card's metadata."""
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(card) or {}
    except Exception:  # a model needs no card, let alone a valid one
        return UNSTATED_LICENCE
    return str(metadata.get("license_name") or metadata.get("license") or UNSTATED_LICENCE)


def _read_published_weights(folder: Path, source: str) -> dict[str, torch.Tensor]:
    # Read here, since from_pretrained also asks the hub to convert pickles.
    if (whole := folder / "model.safetensors").is_file():
        return read_tensors(whole)
    if not (index := folder / "model.safetensors.index.json").is_file():
        raise InputError(
            f"{source} has no model.safetensors, and bater reads no pickle, which can run code. "
            "Save the model with save_pretrained, and set model.weights to that folder."
        )
    state: dict[str, torch.Tensor] = {}
    for shard in sorted(set(json.loads(index.read_bytes())["weight_map"].values())):
        state |= read_tensors(folder / shard)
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
    if unused := sorted(report["unexpected_keys"]):
        raise InputError(
            f"The weights in {origin} hold {listing(unused, 3)}, which a {type(model).__name__} does not "
            "have. If your predictions use them, build the model in a FILE.py:FUNCTION. If not, load it and "
            "save it afresh."
        )
    return HuggingFaceBody(model)


def _pipeline(transformers: Any, source: Path, channels: int) -> Pipeline | None:
    if not any((source / f"{kind}_config.json").is_file() for kind in ("preprocessor", "processor")):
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
    """Return each resize that the processor's `size` may mean: to that size, or to more before a crop."""
    size = dict(processor.size or {})
    sides = [size.get(key) or size.get("shortest_edge") for key in ("height", "width")]
    fractions = [1, getattr(processor, "crop_pct", None) or 224 / 256]
    scaled = [[int(side / fraction) for side in sides if side] for fraction in fractions]
    return [resize for both in scaled if both for resize in (both[:1], both)]
