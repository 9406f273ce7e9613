"""A timm model as its own library serves it. Nothing here comes from bater, so it can check bater."""

from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn
from torchvision.transforms import Compose
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

MODEL = "resnet18.a1_in1k"


def load_model(name: str = MODEL, weights: Path | None = None) -> nn.Module:
    """The published model, or the one that `fine_tune` saved as `weights`."""
    if weights is None:
        model = timm.create_model(name, pretrained=True)
    else:
        state, described = load_file(weights), safe_open(weights, "pt").metadata()
        classes = len(state["fc.bias" if "fc.bias" in state else "classifier.bias"])
        model = timm.create_model(described["model"], num_classes=classes)
        with_side(model, int(described["side"] or 0)).load_state_dict(state)
    return model.eval().requires_grad_(False).to(memory_format=torch.channels_last)


def with_side(model: nn.Module, side: int | None) -> nn.Module:
    """The model, for photos whose short side is scaled to `side`, if one is given."""
    if side:
        model.pretrained_cfg |= {"input_size": (3, side, side), "crop_pct": 1.0}  # type: ignore[operator, assignment]
    return model


def transform_of(model: nn.Module) -> Compose:
    """Resize, crop, conversion to a tensor and normalisation."""
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def read_photo(file: Path) -> torch.Tensor:
    return pil_to_tensor(Image.open(file).convert("RGB")) / 255


def as_file(photo: torch.Tensor) -> Image.Image:
    return to_pil_image((photo.detach().clamp(0, 1) * 255).round().byte())


class Served(nn.Module):
    """From photos to logits. The value is that for the photos saved in 8 bits, and it has a gradient."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.transform = model, transform_of(model)
        self.eval()

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        exact = torch.stack([self.transform(as_file(photo)) for photo in photos]).to(photos.device)
        resize, crop, _, normalise = self.transform.transforms
        smooth = normalise(crop(resize(photos)))
        return self.model(exact + (smooth - smooth.detach()))
