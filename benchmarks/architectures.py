"""Twenty architectures with random weights, each taken from `check` to the scan of one image."""

import argparse
import contextlib
import io
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_model

from bater.core.errors import InputError
from bater.models.catalogue import build_published
from bater.models.huggingface import quiet_transformers
from bater.runtime.verdicts import Verdicts
from bater.settings import Settings, parse_settings
from bater.workflow import presets
from bater.workflow.documents import overlay
from stages.attack import attack
from stages.check import check
from stages.detector import saved_detector
from stages.features import features
from stages.fit import fit
from stages.prepare import prepare
from stages.references import references
from stages.sample import sample
from stages.train import train

CLASSES, IMAGES_A_CLASS = 4, 12
FEWEST_STEPS = {
    "witness": {"name": "none"},
    "device": "cpu",
    "data": {"path": "images", "channels": 3, "holdout": 0.75, "calibration": 4, "fit_share": 0.5},
    "model": {"pretrained": False},
    "served": {"second_network": ""},
    "train": {"epochs": 1, "shift": 0, "lr": 1e-4},
    "attack": {
        "eps": 0.1,
        "fgsm": {"images": 8, "draws": 1},
        "pgd": {"images": 2, "draws": 1, "steps": 1},
        "cw": {"images": 2, "draws": 1, "steps": 1, "searches": 1},
    },
    "sample": {"passes": 1},
    "detector": {"fpr": 0.2, "rules": "clean_only"},  # so few steps may not fool a random network
}
# Without labels, since random weights agree with them only by chance, which is refused.
_SERVED = {
    "data": {"path": "unlabelled"},
    "served": {"enabled": True, "interpolation": "bilinear"},
    "train": {"epochs": 0},
    "detector": {"name": "photo"},
}
_TRANSFORMER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


@dataclass(frozen=True)
class Architecture:
    """A network, the side of its images, and its `use`: bayesian, unchanged or served.

    For transformers the name is hf/MODEL_TYPE, and `config` makes it small.
    """

    name: str
    side: int
    use: str
    config: dict[str, Any] | None = None


ARCHITECTURES = [
    Architecture("timm/vit_tiny_patch16_224", 32, "bayesian"),
    Architecture("timm/swin_tiny_patch4_window7_224", 32, "unchanged"),
    Architecture("timm/convnext_atto", 32, "served"),
    Architecture("timm/mixer_s32_224", 64, "bayesian"),
    Architecture("timm/levit_128s", 64, "bayesian"),
    Architecture("timm/regnety_002", 32, "unchanged"),
    Architecture("timm/mobilevit_xxs", 64, "served"),
    Architecture("timm/poolformer_s12", 32, "unchanged"),
    Architecture("torchvision/densenet121", 32, "unchanged"),
    Architecture("torchvision/inception_v3", 96, "bayesian"),
    Architecture("torchvision/googlenet", 32, "served"),
    Architecture("torchvision/efficientnet_b0", 32, "bayesian"),
    Architecture("torchvision/mobilenet_v3_small", 32, "bayesian"),
    Architecture("torchvision/shufflenet_v2_x0_5", 32, "served"),
    Architecture("torchvision/squeezenet1_1", 32, "unchanged"),
    Architecture("hf/vit", 32, "served", {"image_size": 32, **_TRANSFORMER}),
    Architecture("hf/dinov2", 28, "served", {"image_size": 28, "hidden_size": 16, "num_attention_heads": 2}),
    Architecture(
        "hf/swinv2",
        32,
        "served",
        {"image_size": 32, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4},
    ),
    Architecture("hf/convnextv2", 32, "served", {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
    Architecture("hf/resnet", 32, "served", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
]


def write_images(side: int, classes: int = CLASSES) -> None:
    """Write class folders of noisy images, each of its own colour, to images/, and all to unlabelled/."""
    rng = np.random.default_rng(0)
    Path("unlabelled").mkdir()
    for label in range(classes):
        folder, colour = Path("images", f"class{label:03}"), rng.integers(0, 128, 3)
        folder.mkdir(parents=True)
        for number in range(max(1, CLASSES * IMAGES_A_CLASS // classes)):
            pixels = colour + rng.integers(0, 128, (side, side, 3))
            for file in (folder / f"{number}.png", f"unlabelled/{label}-{number}.png"):
                Image.fromarray(pixels.astype(np.uint8)).save(file)


def settings_for(name: str, side: int, use: str, changes: dict[str, Any] | None = None) -> Settings:
    """The settings of the shortest run with this network, on the images of `write_images`."""
    values = overlay(presets.values(presets.BASE), FEWEST_STEPS)
    model = {"name": name, "mode": "bayesian" if use == "bayesian" else "unchanged"}
    values = overlay(values, {"model": model, "data": {"size": [side, side]}})
    if use == "served":
        values = overlay(overlay(values, _SERVED), {"served": {"resize": [side], "crop": [side, side]}})
    return parse_settings(overlay(values, changes or {}))


def set_up(architecture: Architecture) -> Settings:
    """Write the images, and random weights where the network is not trained, into the working folder."""
    name, side, use = architecture.name, architecture.side, architecture.use
    write_images(side)
    torch.manual_seed(0)
    if use == "bayesian":
        return settings_for(name, side, use)
    if architecture.config is None:
        save_model(build_published(name, CLASSES, (side, side)), "weights.safetensors")
        return settings_for(name, side, use, {"model": {"weights": "weights.safetensors"}})
    with quiet_transformers() as library:
        config = library.AutoConfig.for_model(name.removeprefix("hf/"), **architecture.config)
        config.num_labels = CLASSES
        library.AutoModelForImageClassification.from_config(config).save_pretrained("model")
        library.ViTImageProcessor(size=side).save_pretrained("model")
    return settings_for("hf", side, use, {"model": {"weights": "model"}})


def scan_after_check(settings: Settings) -> Verdicts:
    """Run the stages from `prepare` to `fit` in the working folder, load the detector, and scan one image."""
    prepare(settings)
    train(settings)
    references(settings)
    for name in settings.attack.names:
        attack(settings, name)
    for name in ["clean", *settings.attack.names]:
        sample(settings, name)
        features(settings, name)
    fit(settings)
    detector = saved_detector(settings)
    return detector.scan(detector.read("images/class000/0.png"))


def outcome(architecture: Architecture) -> str:
    """What became of the architecture, in a few words. An error after `check` is raised."""
    with TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        settings = set_up(architecture)
        try:
            check(settings)
        except InputError as error:
            return f"refused: {error}"
        (score,) = scan_after_check(settings).score
    if not np.isfinite(score):
        sys.exit(f"{architecture.name} gives the score {score}.")
    return "scanned"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the architectures with one of these in their names")
    words = parser.parse_args().words
    print("| network | pixels | use | outcome | CPU seconds |\n|---|---|---|---|---|")
    for each in ARCHITECTURES:
        if not words or any(word in each.name for word in words):
            start, result = time.process_time(), outcome(each)
            seconds = time.process_time() - start
            print(f"| `{each.name}` | {each.side} | {each.use} | {result} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
