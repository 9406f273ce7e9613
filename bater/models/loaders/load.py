"""`load_served`, which loads the user's model from its settings, whichever library it comes from."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from bater.core.errors import InputError
from bater.models.catalogue import (
    fine_tuned_licence,
    first_convolution,
    is_published,
    require_plain_normalisation,
)
from bater.models.classifier import Classifier, count_outputs
from bater.models.factory import Factory
from bater.models.huggingface import is_huggingface
from bater.models.loaders.declared import Declared, aliases_of, read_class_names
from bater.models.loaders.from_huggingface import load_huggingface
from bater.models.loaders.from_libraries import load_from_factory, load_published
from bater.models.loaders.from_onnx import load_onnx
from bater.models.loaders.preprocessing import choose_normalisation, choose_preprocessing
from bater.runtime.description import CUSTOM, ONNX, NetworkSpec
from bater.runtime.multi_label import MultiLabel
from bater.settings import ModelSettings, ServedSettings


@dataclass(frozen=True)
class ServedModel:
    """Holds a served model's classifier, and what loading found out about its classes and weights.

    Attributes:
        classifier: The network with its weights unchanged: frozen, in eval mode, float32 and on the CPU.
        aliases: For each class, the other names that a user may have for it. With the user's own weights
            they are those of the published classes, which may no longer hold, and the name comes first.
        named: False if no class names are known, so that the classes are "0", "1" and so on.
        own_weights: Whether the weights are from the user's file or function. What a library declares
            about its published model is then only a guess.
        declares: Whether a library declared a preprocessing.
    """

    classifier: Classifier
    aliases: list[list[str]]
    named: bool
    own_weights: bool
    declares: bool


def load_served(
    model: ModelSettings,
    served: ServedSettings,
    weights: Path | None,
    class_names: Path | None,
    factory: Factory | None = None,
    channels: int = 3,
) -> ServedModel:
    """Load a model with the preprocessing and the class names that it declares. Settings override them.

    Args:
        model: Its name, and any mean and deviation.
        served: Any resize, crop, interpolation and orientation.
        weights: A file that replaces the published weights, an ONNX file, or a folder of a model or adapter.
        class_names: A text file with one name a line.
        factory: For FILE.py:FUNCTION, a function from the number of classes, or None, to the network.
        channels: The number of colour channels that images are decoded to, unless the network takes one.
    """
    listed = read_class_names(class_names) if class_names else []
    with torch.random.fork_rng([]):
        if factory is None:
            declared = _from_library(model, served, weights)
        else:
            declared = load_from_factory(factory, weights, len(listed) or None)
    name = model.name if factory is None else CUSTOM
    own = factory is not None or (weights is not None and not weights.is_dir())
    preprocessing = choose_preprocessing(declared.pipeline, served, upright=is_huggingface(name))
    mean, std = choose_normalisation(declared.pipeline, model, grey := _takes_grey(declared.body))
    if not grey and channels == len(mean) == 1:  # three means spread a grey image over three channels
        mean, std = mean * 3, std * 3
    spec = NetworkSpec(
        name=name,
        mode="unchanged",
        classes=listed,
        shape=(1 if grey else channels, preprocessing.crop[0], preprocessing.crop[1]),
        mean=mean,
        std=std,
        resized=is_published(name) and bool(served.crop or (weights and weights.is_dir())),
        preprocessing=preprocessing,
        config=declared.config,
        no_gradient=declared.no_gradient,
        licence=fine_tuned_licence(declared.licence) if own else declared.licence,
    )
    classifier = Classifier(spec, declared.body.cpu().float()).eval().requires_grad_(False)
    logits = count_outputs(classifier, "served.crop (--crop)")
    thresholds = served.multi_label or [0.5] * (declared.is_multi_label and logits > 1)
    outputs = logits if thresholds else max(2, logits)
    if listed and len(listed) != outputs:
        raise InputError(
            f"served.class_names is {class_names}, which has {len(listed)} names, and the network has "
            f"{outputs} outputs. Write one name a line, in the order of the outputs."
        )
    names = listed or (declared.names if len(declared.names) == outputs else [])
    aliases = aliases_of(names, [] if listed else declared.ids) if names else [[] for _ in range(outputs)]
    if own and names and not listed:  # fine-tuning may keep the head's size and change its meaning
        names, aliases = [], [[name, *others] for name, others in zip(names, aliases, strict=True)]
    classes = names or [str(index) for index in range(outputs)]
    if thresholds:
        labels = MultiLabel.of(classes, thresholds, served.protected_labels)
        spec = spec.model_copy(update={"classes": labels.classes(), "multi_label": labels})
        classifier = Classifier(spec, classifier.body).eval()
        return ServedModel(classifier, [[] for _ in spec.classes], True, own, declared.pipeline is not None)
    classifier.spec = spec.model_copy(update={"classes": classes, "one_logit": logits == 1})
    return ServedModel(classifier, aliases, bool(names), own, declared.pipeline is not None)


def _from_library(model: ModelSettings, served: ServedSettings, weights: Path | None) -> Declared:
    if model.name == ONNX:
        return load_onnx(weights, model, served)
    if not (is_published(model.name) or is_huggingface(model.name)):
        raise InputError(
            f"model.name is {model.name!r}. A served model is timm/NAME, torchvision/NAME, hf/ORG/NAME, "
            "hf with a folder as model.weights, onnx with a file as model.weights, or FILE.py:FUNCTION."
        )
    if weights is None and not model.pretrained:
        raise InputError("model.pretrained is false, so model.weights must name the weights that you serve.")
    if is_published(model.name):
        require_plain_normalisation(model)
        size = (served.crop[0], served.crop[-1]) if served.crop else None
        return load_published(model.name, weights, size)
    declared = load_huggingface(model.name, weights)
    if declared.pipeline is None and not model.mean:
        raise InputError(
            "The Hugging Face model has no preprocessor_config.json. Save its image processor beside it, or "
            "give --resize, --crop, --interpolation, --mean and --std, which params.yaml has under served "
            "and model."
        )
    return declared


def _takes_grey(body: nn.Module) -> bool:
    if hasattr(body, "last_step"):  # an ONNX model declares its input
        return bool(body.channels == 1)
    return (first := first_convolution(body)) is not None and first[1].in_channels == 1
