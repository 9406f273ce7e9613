"""Loading a transformers model from the hub or a local folder, with its image processor's steps."""

import json
import re
from itertools import product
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
from bater.models.loaders.adapters import CONFIG, Adapter
from bater.models.loaders.declared import Declared, Pipeline
from bater.models.weights import State, implied_classes, read_weights, without_wrapper_prefix

_DESCRIPTIONS = ["config.json", "*processor_config.json", "adapter_config.json", "README.md"]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "*-of-*.safetensors", "adapter_model.*"]
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")


def download_huggingface(name: str, with_weights: bool) -> Path:
    """Download hf/ORG/NAME[@REVISION], and return its folder, which is named by its commit."""
    if not re.fullmatch(r"hf(/\w[\w.-]*){2}(@\w[\w./-]*)?", name):
        raise InputError(
            f"model.name is {name!r}. Name a Hugging Face model as hf/ORG/NAME, hf/ORG/NAME@REVISION, or as "
            "hf with model.weights set to the folder that save_pretrained wrote."
        )
    folder = hub_folder(name.removeprefix("hf/"), _DESCRIPTIONS + (_WEIGHTS if with_weights else []))
    if with_weights and not any(folder.glob("*model*")):  # most repositories hold their weights in both kinds
        return hub_folder(name.removeprefix("hf/"), ["pytorch_model*"])
    return folder


def holds_only_an_adapter(folder: Path) -> bool:
    """Return whether the folder has an adapter, and not the weights of the model that it changes."""
    return (folder / CONFIG).is_file() and _weights_file(folder) is None


def load_huggingface(name: str, weights: Path | None) -> Declared:
    """Load hf/ORG/NAME, or the folder `weights`.

    A file as `weights` replaces the published weights, and a folder of an adapter is merged into them.
    """
    with quiet_transformers() as transformers:
        if weights is None or not weights.is_dir():
            own = folder = download_huggingface(name, weights is None)
        elif holds_only_an_adapter(weights):
            own, folder, weights = weights, download_huggingface(name, True), None
        else:
            own, folder, name, weights = weights, weights, str(weights), None
        try:
            return _load(transformers, own, folder, name, weights)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Could not load the Hugging Face model {name}: {error}") from None


def _load(transformers: Any, own: Path, folder: Path, source: str, weights: Path | None) -> Declared:
    """Load the model in `folder`. An adapter, configuration or image processor in `own` goes on top."""
    described = own if (own / "config.json").is_file() else folder
    if not (described / "config.json").is_file():
        raise InputError(f"{source} has no config.json. Check model.name and model.weights.")
    declared = json.loads((described / "config.json").read_bytes())
    if declared.get("problem_type") == "regression":
        raise InputError(f"{source} is a regression model, by its config.json. Name one that classifies.")
    config, labels = plain_config(declared), declared.get("id2label") or {}
    names = [str(labels[index]) for index in sorted(labels, key=int)]
    adapter = Adapter.read(own) if (own / CONFIG).is_file() else None
    new_head = adapter is not None and described != own and any("classifier" in key for key in adapter.state)
    if new_head or all(re.fullmatch(r"LABEL_\d+", name) for name in names):  # transformers' placeholders
        names = []
    state = _read_published_weights(folder, source) if weights is None else read_weights(weights)
    body = _with_weights(config, state, adapter, weights or source)
    processor = next((each for each in (own, folder) if any((each / f).is_file() for f in _PROCESSORS)), None)
    return Declared(
        body,
        _pipeline(transformers, processor, config.get("num_channels", 3)) if processor else None,
        names,
        config=config,
        licence=_licence(folder / "README.md"),
        is_multi_label=declared.get("problem_type") == "multi_label_classification",
    )


def _licence(card: Path) -> str:
    """Return the licence in a model card's metadata."""
    from huggingface_hub import metadata_load

    try:
        metadata = metadata_load(card) or {}
    except Exception:  # a model needs no card, let alone a valid one
        return UNSTATED_LICENCE
    return str(metadata.get("license_name") or metadata.get("license") or UNSTATED_LICENCE)


def _weights_file(folder: Path) -> Path | None:
    """Return the folder's file of weights, or the index of its shards, or None."""
    names = product(("model.safetensors", "pytorch_model.bin"), ("", ".index.json"))
    return next(filter(Path.is_file, (folder / "".join(name) for name in names)), None)


def _read_published_weights(folder: Path, source: str) -> State:
    # Read here, since from_pretrained also asks the hub to convert pickles.
    if (file := _weights_file(folder)) is None:
        raise InputError(f"{source} has no model.safetensors and no pytorch_model.bin.")
    shards = (
        set(json.loads(file.read_bytes())["weight_map"].values()) if file.suffix == ".json" else {file.name}
    )
    return {name: value for shard in sorted(shards) for name, value in read_weights(folder / shard).items()}


def _with_weights(
    config: dict[str, Any], state: State, adapter: Adapter | None, origin: object
) -> HuggingFaceBody:
    with torch.device("meta"):
        outline = build_huggingface(config, 2).model
    replaced = adapter.replaced if adapter else {}
    state = state if adapter else without_wrapper_prefix(state, outline)
    # transformers translates the key names of files to those of its current classes.
    model, report = model_class(config).from_pretrained(
        None,
        config=parse_config(config, implied_classes(outline, state | replaced) or 2),
        state_dict=state,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    if unloaded := sorted(
        {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])} - {*replaced}
    ):
        raise InputError(
            f"The weights in {origin} do not fit a {type(model).__name__}. "
            f"Weights missing or of another shape: {listing(unloaded, 3)}."
        )
    if adapter is not None:  # it was trained on this model, which ignored the same tensors
        return HuggingFaceBody(adapter.merged_into(model))
    if unused := sorted(report["unexpected_keys"]):
        raise InputError(
            f"The weights in {origin} hold {listing(unused, 3)}, which a {type(model).__name__} does not "
            "have. If your predictions use them, build the model in a FILE.py:FUNCTION. If not, load it and "
            "save it afresh."
        )
    return HuggingFaceBody(model)


def _pipeline(transformers: Any, source: Path, channels: int) -> Pipeline:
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
