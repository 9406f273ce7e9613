"""The alarm for scaling attacks (Quiring et al., USENIX Security 2020), which hide a picture in a photo.

A resize that skips pixels shows the model only those on its grid. In an honest photo that grid is like any
other, however fine its patterns are. So the model's pixels are compared with an average, and so are those of
shifted grids.
"""

import numpy as np
from PIL import Image

from bater.runtime.decode import Decoded
from bater.runtime.preprocess import as_array, crop_window, resized, resized_size
from bater.settings import Preprocessing

# The name of the alarm, and of the column that holds `resize_gap` in the tables of a run.
SCALING = "scaling"
# Under this many pixels for each of the model's, every grid reads much the same ones.
_LEAST_STRIDE = 2
# Shares of the stride, down and across.
_SHIFTS = [(0.5, 0.5), (-0.5, -0.3), (0.3, -0.5), (-0.3, 0.4), (-0.4, -0.4)]
# Differences are averaged over squares of this side. Those of a few grey levels do not count.
_SQUARE, _FAINT = 4, 2.0
# The alarm fires above this ratio, with a score far over any threshold.
_MOST_HONEST, _SCORE_SCALE = 3.0, 100.0


def resize_gap(decoded: Decoded, pixels: np.ndarray, steps: Preprocessing | None) -> float:
    """Compute how many times further from an average the model's `pixels` are than those of other grids.

    It is 1 where the resize skips no pixels.
    """
    if steps is None or not steps.skips_pixels:
        return 1.0
    old = decoded.size[::-1]
    new = resized_size(*old, steps)
    if max(strides := np.divide(old, new)) < _LEAST_STRIDE:
        return 1.0
    window = (slice(None), *crop_window(*new, steps))
    seen, kept = (pixels[window], ...) if steps.letterbox else (pixels, window)
    average = as_array(resized(decoded, len(pixels), new[::-1], Image.Resampling.BOX))[kept]
    image = decoded.image("L" if len(pixels) == 1 else "RGB")

    def on_grid(down: float, across: float) -> np.ndarray:
        # OpenCV's and PyTorch's nearest filters read a cell's corner. All others read its middle.
        start = -0.5 if steps.interpolation.endswith("-nearest") else 0.0
        top, left = strides * [down + start, across + start]
        matrix = (strides[1], 0, left, 0, strides[0], top)
        grid = image.transform(new[::-1], Image.Transform.AFFINE, matrix, Image.Resampling.NEAREST)
        return as_array(grid)[kept]

    others = np.median([_distance(on_grid(*shift), average) for shift in _SHIFTS])
    return float((_distance(seen, average) + _FAINT) / (others + _FAINT))


def _distance(pixels: np.ndarray, average: np.ndarray) -> float:
    """Compute the root mean square of the difference over small squares, without the rim."""
    change = (pixels.astype(np.float32) - average)[:, 1:-1, 1:-1]
    rows, columns = (side // _SQUARE for side in change.shape[1:])
    if not rows * columns:
        return 0.0
    squares = change[:, : rows * _SQUARE, : columns * _SQUARE].reshape(-1, rows, _SQUARE, columns, _SQUARE)
    return float(np.sqrt(np.square(squares.mean((2, 4))).mean()))


def scaling_scores(gaps: np.ndarray) -> np.ndarray:
    """Turn the results of `resize_gap` into the alarm's scores, which are minus infinity unless it fires."""
    return np.where(gaps > _MOST_HONEST, _SCORE_SCALE * gaps, -np.inf).astype(np.float32)
