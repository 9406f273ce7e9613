"""Image classifiers of transformers, built from a configuration that is treated as untrusted data.

Only the fields that describe an architecture are kept. The keys that all configurations share are dropped,
since they can name code (`auto_map`), a kernel to download (`attn_implementation`) or a path.
"""

import dataclasses
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

import torch
from torch import nn

from bater.core.errors import InputError


class HuggingFaceBody(nn.Module):
    """A transformers model that maps normalised images to a plain tensor of logits."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=images).logits


def is_huggingface(name: str) -> bool:
    """Return whether the name is hf/ORG/NAME, or `hf` for a local folder."""
    return name.partition("/")[0] == "hf"


@contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Import transformers and yield it, with its progress bars and warnings off."""
    try:
        import transformers
    except ImportError:
        raise InputError("A Hugging Face model needs transformers: pip install 'bater[hf]'.") from None
    logging: Any = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield transformers
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


def build_huggingface(config: Mapping[str, Any] | None, classes: int) -> HuggingFaceBody:
    """Build the network that a configuration describes, with untrained weights. Nothing is downloaded."""
    with quiet_transformers():
        kind = model_class(config or {})
        try:
            return HuggingFaceBody(kind(parse_config(config or {}, classes)))
        except Exception as error:
            raise InputError(f"The Hugging Face configuration cannot be built: {error}") from None


def model_class(config: Mapping[str, Any]) -> Any:
    """Return the class, built into transformers, that classifies images for this configuration."""
    import transformers
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES

    model_type = str(config.get("model_type"))
    if model_type == "timm_wrapper":  # it hands a free-form name and arguments to timm
        raise InputError("This Hugging Face model wraps a timm model. Set model.name to timm/NAME instead.")
    known = MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES.get(model_type)
    # ShieldGemma is a language model that is built from further configurations of any type.
    if known is None or model_type == "shieldgemma2":
        raise InputError(
            f"transformers has no image classifier of the type {model_type!r}, and bater never runs a "
            "model's own code. Build it yourself, and set model.name to FILE.py:FUNCTION."
        )
    names = [known] if isinstance(known, str) else list(known)
    wanted = config.get("architectures")
    return getattr(
        transformers, next((n for n in names if isinstance(wanted, list) and n in wanted), names[0])
    )


def plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a configuration that describes the architecture, without the classes."""
    kind = model_class(config)
    fields = _architecture_fields(config, kind.config_class)
    return {"model_type": config["model_type"], "architectures": [kind.__name__], **fields}


def parse_config(config: Mapping[str, Any], classes: int) -> Any:
    """Return transformers' configuration object for the architecture, with this number of classes."""
    kind = model_class(config).config_class
    return kind(**_architecture_fields(config, kind), num_labels=classes)


def _architecture_fields(config: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    from transformers import PreTrainedConfig

    shared = {field.name for field in dataclasses.fields(PreTrainedConfig)} | {"num_labels"}
    own = {field.name for field in dataclasses.fields(kind)} - shared
    return {
        key: _architecture_fields(value or {}, kind.sub_configs[key]) if key in kind.sub_configs else value
        for key, value in config.items()
        if key in own and not key.startswith("_")
    }
