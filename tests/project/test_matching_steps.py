"""Finding the declared steps from a user's function, against the libraries' own results."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as T  # noqa: N812
from torchvision.transforms import v2

from bater.core.errors import InputError
from bater.runtime.preprocess import prepare_image
from bater.workflow.matching_steps import match_steps


def rgb(path):
    return Image.open(path).convert("RGB")


def caffe(path):
    return cv2.resize(cv2.imread(path), (24, 20)).astype("f4") - [104, 117, 123]


def rounded_short_side(path):
    pixels = np.array(rgb(path))
    height, width = (round(side * (28 / min(pixels.shape[:2]))) for side in pixels.shape[:2])
    top, left = (height - 24) // 2, (width - 24) // 2
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)[
        top : top + 24, left : left + 24
    ]


def letterboxed(path, centred=True):
    pixels = cv2.imread(path)[..., ::-1]
    ratio = min(24 / pixels.shape[0], 32 / pixels.shape[1])
    height, width = (round(side * ratio) for side in pixels.shape[:2])
    top, left = ((24 - height) // 2, (32 - width) // 2) if centred else (0, 0)
    borders = top, 24 - height - top, left, 32 - width - left
    resized = cv2.resize(pixels, (width, height))
    return cv2.copyMakeBorder(resized, *borders, cv2.BORDER_CONSTANT, value=(114, 50, 9)) / 255


def tensor(antialias, to_tensor=T.PILToTensor):
    steps = T.Compose([to_tensor(), T.Resize(28, antialias=antialias), T.CenterCrop(24)])
    return lambda path: steps(rgb(path))


def on_white(path):
    photo = Image.open(path).convert("RGBA")
    whole = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo)
    return np.array(whole.convert("RGB").resize((24, 24)))


EXACT = {
    "on white": on_white,
    "caffe": caffe,
    "rounded short side": rounded_short_side,
    "letterbox": letterboxed,
    "letterbox in the corner": lambda path: letterboxed(path, False),
    "OpenCV's grey": lambda path: cv2.resize(cv2.imread(path, 0), (24, 24), interpolation=cv2.INTER_AREA),
    "OpenCV's nearest": lambda path: cv2.resize(cv2.imread(path), (24, 24), interpolation=cv2.INTER_NEAREST),
    "grey three times": lambda path: T.ToTensor()(T.Grayscale(3)(rgb(path)).resize((24, 24))),
    "upright by Pillow": lambda path: cv2.resize(np.array(ImageOps.exif_transpose(rgb(path))), (24, 24)),
    "Pillow's pad": lambda path: np.array(ImageOps.pad(rgb(path), (24, 24), color="white")),
    "tensor": tensor(False),
    "smoothed tensor": tensor(True),
    "v2": lambda path: v2.Resize((24, 24))(v2.PILToTensor()(rgb(path))),
}


def photos(folder, seed):
    """Wide and tall files, some on their side, one in CMYK and one transparent."""
    rng, files = np.random.default_rng(seed), [folder / f"{seed}-{number}.jpg" for number in range(12)]
    for number, file in enumerate(files):
        (exif := Image.Exif())[0x0112] = 1 + number % 8
        image = Image.fromarray(rng.integers(40, 216, (*rng.integers(20, 200, 2), 3), np.uint8))
        image.convert("CMYK" if number == 5 else "RGB").save(file, exif=exif)
    Image.fromarray(rng.integers(256, size=(30, 40, 4), dtype=np.uint8)).save(folder / "alpha.png")
    return [*files, folder / "alpha.png"]


def largest_gap(function, tmp_path):
    """Match on one square photo, and compare the network's inputs on others, in grey levels."""
    Image.new("RGB", (50, 50), "teal").save(tmp_path / "square.png")
    found, gaps = match_steps(function, "own", [tmp_path / "square.png"]), []
    mean, std = (np.reshape(each, (-1, 1, 1)) for each in (found.mean, found.std))
    for file in photos(tmp_path, 1):
        ours = (prepare_image(file, (found.channels, *found.steps.crop), found.steps) / 255 - mean) / std
        theirs = np.asarray(function(str(file)))
        theirs = theirs.transpose(2, 0, 1) if theirs.shape[-1] == 3 else theirs
        gaps.append(np.abs((ours - (theirs[::-1] if found.steps.bgr else theirs)) * std * 255).max())
    return max(gaps), found


@pytest.mark.parametrize("name", EXACT)
def test_the_steps_give_the_functions_inputs_on_photos_that_were_not_seen(name, tmp_path):
    gap, found = largest_gap(EXACT[name], tmp_path)
    assert max(gap, found.error) < 0.02


@pytest.mark.parametrize("antialias", [False, True])
def test_code_that_never_rounds_is_matched_to_half_a_level(antialias, tmp_path):
    gap, found = largest_gap(tensor(antialias, T.ToTensor), tmp_path)
    assert 0.4 < gap < 0.51
    assert found.steps.skips_pixels != antialias


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda path: np.array(rgb(path).resize((30, 30)))[:24, :24], "The closest are: resize"),
        (lambda path: cv2.GaussianBlur(caffe(path), (3, 3), 1), "On noise of .* they differ by"),
        (lambda path: caffe(path)[..., [1, 0, 2]], "not RGB, BGR or grey"),
        (lambda path: -caffe(path), "white higher values"),
        (lambda path: T.PILToTensor()(T.Resize(24)(rgb(path))), "must have one size"),
        (lambda path: torch.zeros(5, 3, 24, 24), "not that of one image"),
    ],
)
def test_how_other_code_differs_is_said(function, said, tmp_path):
    with pytest.raises(InputError, match=said):
        match_steps(function, "own", photos(tmp_path, 0)[:1])
