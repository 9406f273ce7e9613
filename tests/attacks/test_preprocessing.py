"""Attacks on original photos, against torchvision's own resize and crop."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import interpolate
from torch.testing import assert_close
from torchvision.transforms import CenterCrop, Compose, InterpolationMode, Resize
from torchvision.transforms.functional import pil_to_tensor

from bater.attacks.preprocessing import DifferentiablePreprocessing
from bater.core.errors import InputError
from bater.data.originals import preprocess_photos
from bater.runtime.preprocess import prepare_image
from bater.settings import Preprocessing
from tests.pretend_gpu import GPU, pretend_gpu

SIZES = [(41, 29), (20, 33), (16, 16), (9, 12)]


def both(resize, interpolation):
    theirs = Compose([Resize(resize, InterpolationMode(interpolation), antialias=True), CenterCrop(16)])
    return Preprocessing(resize=resize, crop=[16, 16], interpolation=interpolation), theirs


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("resize", [[19], [17, 22]])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_the_value_is_what_the_saved_file_is_served_as(size, resize, interpolation):
    steps, theirs = both(resize, interpolation)
    photo = torch.rand(1, 3, *size, requires_grad=True)
    file = Image.fromarray((photo[0] * 255).round().byte().permute(1, 2, 0).numpy())
    assert torch.equal(DifferentiablePreprocessing(steps)(photo)[0], pil_to_tensor(theirs(file)) / 255)


@pytest.mark.parametrize(
    ("backend", "interpolation"),
    [
        *(("pillow", name) for name in ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")),
        *(("torch", name) for name in ("nearest", "bilinear", "bicubic")),
    ],
)
def test_every_pixel_is_the_librarys_at_any_size(backend, interpolation):
    rng = np.random.default_rng(0)
    for number, size in enumerate([(38, 38), (76, 57), (19, 30), (600, 20), *rng.integers(9, 150, (20, 2))]):
        resize = [[19], [19, 22]][number % 2]
        steps = Preprocessing(resize=resize, crop=[16, 16], interpolation=interpolation, backend=backend)
        photos = rng.integers(256, size=(2, 3 if number % 3 else 1, *size), dtype=np.uint8)
        found = DifferentiablePreprocessing(steps)(torch.tensor(photos) / 255)
        assert torch.equal(found, torch.tensor(preprocess_photos(photos, steps)) / 255)


@pytest.mark.parametrize("letterbox", ["", "centre", "corner"])
@pytest.mark.parametrize("name", ["cv2-linear", "cv2-cubic", "torch-bilinear", "torch-bicubic"])
@pytest.mark.parametrize("size", [(90, 45), (10, 20)])
def test_filters_that_do_not_smooth_have_the_files_pixels_and_pytorchs_gradient(size, name, letterbox):
    steps = Preprocessing(resize=[16, 16], crop=[16, 16], interpolation=name, letterbox=letterbox, fill=[9])
    files = np.random.default_rng(0).integers(256, size=(2, 3, *size), dtype=np.uint8)
    photos, weights = (torch.tensor(files) / 255).requires_grad_(), torch.randn(2, 3, 16, 16)
    found = DifferentiablePreprocessing(steps)(photos)
    assert torch.equal(found, torch.tensor(preprocess_photos(files, steps)) / 255)
    height, width = (16 * side // max(size) if letterbox else 16 for side in size)
    top, left = ((16 - side) // 2 * (letterbox == "centre") for side in (height, width))
    theirs = interpolate(photos, (height, width), mode="bicubic" if "cubic" in name else "bilinear")
    expected = torch.autograd.grad(theirs, photos, weights[..., top : top + height, left : left + width])
    assert_close(torch.autograd.grad(found, photos, weights), expected, atol=1e-4, rtol=0)


def test_a_step_stays_on_the_device_and_needs_no_pillow(monkeypatch):
    preprocess = DifferentiablePreprocessing(both([19], "bicubic")[0])
    with pretend_gpu() as gpu:
        photos = torch.rand(2, 3, 41, 29).to(GPU).requires_grad_()
        preprocess(photos)  # the first call for a size reads Pillow's weights
        monkeypatch.delattr(Image.Image, "resize")
        assert torch.autograd.grad(preprocess(photos).sum(), photos)[0].device == GPU
        assert gpu.largest_fetch == 0


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_gradient_is_that_of_pytorchs_resize(size, interpolation):
    steps, theirs = both([19], interpolation)
    photos, weights = torch.rand(2, 3, *size, requires_grad=True), torch.randn(2, 3, 16, 16)
    found = (each(photos) for each in (DifferentiablePreprocessing(steps), theirs))
    assert_close(*(torch.autograd.grad(each, photos, weights) for each in found), atol=1e-4, rtol=0)


@pytest.mark.parametrize("upright", [False, True])
def test_alpha_is_dropped_and_the_orientation_is_applied_only_if_the_model_is_served_so(upright, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 4), np.uint8)
    exif = Image.Exif()
    exif[274] = 3  # upside down
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    steps = Preprocessing(resize=[8], crop=[8, 8], interpolation="bilinear", upright=upright)
    expected = pixels[::-1, ::-1] if upright else pixels
    found = prepare_image(tmp_path / "a.png", (3, 8, 8), steps)
    np.testing.assert_array_equal(found, expected[..., :3].transpose(2, 0, 1))


def test_a_sliver_that_would_be_resized_to_gigabytes_is_refused():
    steps = Preprocessing(resize=[256], crop=[224, 224], interpolation="bilinear")
    with pytest.raises(InputError, match="so narrow"):
        prepare_image(Image.new("RGB", (60_000, 1)), (3, 224, 224), steps)
