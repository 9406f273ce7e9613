"""The signal `transforms`, after feature squeezing (Xu, Evans and Qi, 2018), and its input transforms."""

from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch.nn.functional import interpolate, pad

from bater.models.margins import margin
from bater.signals.batch import Batch
from bater.signals.signal import FLOOR, Feature, Sample, Signal, Summary

_CONTRAST = 2.5
_SHRUNK = 7 / 8
_FEW_IMAGES = 16


def contrast(images: torch.Tensor) -> torch.Tensor:
    """Push values away from mid-grey, which wipes faint marks off black and off white."""
    return ((images - 0.5) * _CONTRAST + 0.5).clamp(0, 1)


def shift(images: torch.Tensor) -> torch.Tensor:
    """Move the images one pixel down and to the right."""
    return repeat_edges(images[..., :-1, :-1], before=True)


def smooth(images: torch.Tensor) -> torch.Tensor:
    """Average each 2 x 2 square, which also moves the images half a pixel up and to the left."""
    edged = repeat_edges(images, before=False)
    rows = edged[..., 1:, :] + edged[..., :-1, :]
    return (rows[..., 1:] + rows[..., :-1]) / 4


def shrink(images: torch.Tensor) -> torch.Tensor:
    """Scale the content down by an eighth about the centre. The images keep their size."""
    rows, columns = (_shrink_matrix(side).to(images) for side in images.shape[2:])
    return (rows @ images @ columns.T).clamp(0, 1)


def repeat_edges(images: torch.Tensor, before: bool) -> torch.Tensor:
    """Pad by repeating the first (`before`) or the last row and column.

    PyTorch's own padding has no repeatable gradient.
    """
    for axis in (2, 3):
        edge = images.narrow(axis, 0 if before else -1, 1)
        images = torch.cat([edge, images] if before else [images, edge], axis)
    return images


@cache
def _shrink_matrix(side: int) -> torch.Tensor:
    """Return the matrix of a bicubic resampling along one axis. The edge fills the border."""
    inner = round(side * _SHRUNK)
    with torch.inference_mode(False):  # it is cached, and a later call may need gradients
        matrix = interpolate(
            torch.eye(side, dtype=torch.float32, device="cpu")[None, None], (inner, side), mode="bicubic"
        )
        return pad(matrix, (0, 0, (side - inner) // 2, (side - inner + 1) // 2), mode="replicate")[0, 0]


TRANSFORMS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "contrast": contrast,
    "shift": shift,
    "smooth": smooth,
    "shrink": shrink,
}
_TITLES = {"contrast": "more contrast", "shift": "a shift", "smooth": "smoothing", "shrink": "shrinking"}


class Transforms(Signal):
    """Computes how the first pass's answer changes under each of TRANSFORMS. An attack suits one exact image.

    `doubt` is the negative margin of the class that was predicted for the image itself, `change` the log L1
    distance that the probabilities moved, and `movement` the log L2 distance that the logits moved.
    """

    title = "response to input transforms"
    reads_passes = True

    def summaries(self) -> dict[str, Summary]:
        return {"/views": _logits_of_views}

    def features(self, sample: Sample) -> Iterator[Feature]:
        logits = sample.summaries["/views"].unflatten(1, (1 + len(TRANSFORMS), -1))
        own, transformed = logits[:, :1], logits[:, 1:]
        predicted = sample.predicted[:, None].expand(-1, len(TRANSFORMS))
        measures = {
            "doubt": -margin(transformed, predicted),
            "change": ((transformed.softmax(2) - own.softmax(2)).abs().sum(2) + FLOOR).log(),
            "movement": ((transformed - own).norm(dim=2) + FLOOR).log(),
        }
        for what, values in measures.items():
            for name, each in zip(TRANSFORMS, values.unbind(1), strict=True):
                yield Feature(f"{name}_{what}", each, title=f"response to {_TITLES[name]}")


def _logits_of_views(batch: Batch) -> torch.Tensor:
    """Compute the first pass's logits for the image itself, and then for each of TRANSFORMS."""
    images = batch.images
    copies = torch.cat([transform(images) for transform in TRANSFORMS.values()])
    # A few images go through with all their copies at once, since each call has a fixed cost.
    outputs = [batch.model.passes[0](part) for part in copies.split(max(len(images), _FEW_IMAGES))]
    return torch.cat([batch.passes.logits[0], *torch.cat(outputs).split(len(images))], 1)


SIGNAL = Transforms
