"""Attacks as people send them, with no code of bater's: smooth fields, patches and transfer."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn
from torchvision.transforms.functional import InterpolationMode, resize, rotate

from benchmarks.photos.served import Served, read_photo

Attack = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

PATCH_SHARE = 0.05


def smooth_field(served: Served, eps: float, steps: int = 30) -> Attack:
    """Adam on a field with a tenth of the photo's resolution, scaled up bicubically."""

    def attack(photos: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        size = list(photos.shape[2:])
        field = photos.new_zeros(*photos.shape[:2], *(side // 10 for side in size)).requires_grad_()
        optimiser = torch.optim.Adam([field], 0.4, maximize=True)

        def attacked() -> torch.Tensor:
            return (photos + eps * resize(field.tanh(), size, InterpolationMode.BICUBIC).clamp(-1, 1)).clamp(
                0, 1
            )

        for _ in range(steps):
            optimiser.zero_grad()
            nn.functional.cross_entropy(served(attacked()), labels, reduction="sum").backward()
            optimiser.step()
        return attacked()

    return attack


def paste(photo: torch.Tensor, patch: torch.Tensor, side: int) -> torch.Tensor:
    """The photo with the patch at this size, turned by up to 22.5 degrees, where a centre crop keeps it."""
    layer = resize(torch.cat([patch, torch.ones_like(patch[:1])]), [side, side])
    layer = rotate(layer, 45 * float(torch.rand(()) - 0.5), InterpolationMode.BILINEAR, expand=True)
    room = max(1, int(0.9 * min(photo.shape[1:])) - layer.shape[1])
    (height, top), (width, left) = (
        (whole - own, (whole - own - room) // 2 + int(torch.randint(room, ())))
        for whole, own in zip(photo.shape[1:], layer.shape[1:], strict=True)
    )
    layer = nn.functional.pad(layer, (left, width - left, top, height - top))
    return layer[:3] + (1 - layer[3:]) * photo


def patch_side(photo: torch.Tensor) -> int:
    return round(math.sqrt(PATCH_SHARE * photo[0].numel()))


def universal_patch(served: Served, photos: list[torch.Tensor], target: int, steps: int) -> torch.Tensor:
    """A patch that turns any photo into the class `target`, trained on these photos, eight a step."""
    resized, crop, _, normalise = served.transform.transforms
    patch = torch.rand(3, 50, 50, device=photos[0].device).requires_grad_()
    optimiser = torch.optim.Adam([patch], 0.1)
    for _ in range(steps):
        batch = (photos[place] for place in torch.randperm(len(photos))[:8])
        inputs = torch.stack([crop(resized(paste(photo, patch, patch_side(photo)))) for photo in batch])
        optimiser.zero_grad()
        (-served.model(normalise(inputs)).log_softmax(1)[:, target].mean()).backward()
        optimiser.step()
        patch.data.clamp_(0, 1)
    return patch.detach()


def with_patches(patches: list[torch.Tensor]) -> Attack:
    """Paste one of the patches, drawn at random, on each photo."""

    def attack(photos: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        drawn = (patches[place] for place in torch.randint(len(patches), (len(photos),)))
        return torch.stack([paste(photo, next(drawn), patch_side(photo)) for photo in photos])

    return attack


def published_patches(folder: Path, served: Served) -> Attack:
    """Try each of ImageNet-Patch's files once, and keep one that reaches its class, or else the photo.

    The model gets their 50 pixels at that size. A file's name ends in its class, as in patch0_target804.png.
    """
    short, files = served.transform.transforms[0].size, sorted(folder.glob("*.png"))
    patches = [read_photo(file) for file in files]
    targets = torch.tensor([int(file.stem.partition("target")[2]) for file in files])

    def one(photo: torch.Tensor) -> torch.Tensor:
        side = round(50 * min(photo.shape[1:]) / short)
        tries = torch.stack([paste(photo, patch.to(photo), side) for patch in patches])
        reached = tries[served(tries).argmax(1).cpu() == targets]
        return reached[int(torch.randint(len(reached), ()))] if len(reached) else photo

    return lambda photos, labels: torch.stack([*map(one, photos)])
