"""How many files get the same label from a saved detector as from its model's own library."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file

import bater
from benchmarks.photos.served import load_model, transform_of


def own_pipeline(name: str, weights: Path | None) -> Callable[[Image.Image], torch.Tensor]:
    """From a photo to its logits, as each library's documentation does it."""
    library, _, model_name = name.partition("/")
    architecture, _, tag = model_name.partition(".")
    model_name, _, revision = model_name.partition("@")
    if library == "hf":
        from transformers import AutoImageProcessor, AutoModelForImageClassification

        processor = AutoImageProcessor.from_pretrained(model_name, revision=revision or "main")
        classifier = AutoModelForImageClassification.from_pretrained(
            model_name, revision=revision or "main"
        ).eval()
        return lambda photo: classifier(**processor(photo, return_tensors="pt")).logits
    if library == "timm":
        model = load_model(model_name, weights)
        transform = transform_of(model)
    else:
        from torchvision import models

        published = models.get_model_weights(architecture)[tag or "DEFAULT"]
        model, transform = (
            models.get_model(architecture, weights=None if weights else published),
            published.transforms(),
        )
        if weights:
            model.load_state_dict(load_file(weights))
    return lambda photo: model.eval()(transform(photo)[None])


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    detector, files = (
        bater.load(arguments.detector),
        sorted(arguments.photos.glob("*.jpg"))[: arguments.images],
    )
    name = detector.description.network.name
    pipeline = own_pipeline(name, arguments.weights)
    theirs = torch.tensor([pipeline(Image.open(file).convert("RGB")).argmax() for file in files])
    batches = (
        torch.from_numpy(detector.read(files[start : start + 16])) for start in range(0, len(files), 16)
    )
    ours = torch.cat([detector.classifier(batch / 255).argmax(1) for batch in batches])
    print(f"{name}: {int((ours == theirs).sum())} of {len(files)} labels are the same")


if __name__ == "__main__":
    main()
