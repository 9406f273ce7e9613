import numpy as np
import pytest
import torch

from bater.core.errors import InputError
from bater.models.tensors import to_unit_range
from bater.runtime.arrays import as_floats, check_layout

CPU = torch.device("cpu")
SHAPE = (3, 8, 6)
PIXELS = np.random.default_rng(0).integers(256, size=(2, *SHAPE), dtype=np.uint8)
UNIT = PIXELS / 255
FORMS = {
    "uint8": PIXELS,
    "float64": UNIT,
    "float16": UNIT.astype(np.float16),
    "big-endian": UNIT.astype(">f4"),
    "negative strides": PIXELS[::-1].copy()[::-1],
    "read-only": np.broadcast_to(PIXELS, PIXELS.shape),
    "uint8 tensor": torch.tensor(PIXELS),
    "float64 tensor": torch.tensor(UNIT),
}
either_kind = pytest.mark.parametrize("kind", [np.asarray, torch.tensor], ids=["array", "tensor"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_every_accepted_form_gives_the_same_floats(form):
    check_layout(FORMS[form], SHAPE)
    images = to_unit_range(FORMS[form], CPU)
    assert images.dtype == torch.float32
    np.testing.assert_allclose(images, UNIT, atol=3e-4 if form == "float16" else 1e-7)
    np.testing.assert_array_equal(as_floats(FORMS[form]), images.numpy(), strict=True)


@either_kind
@pytest.mark.parametrize("shape", [(0, *SHAPE), (0,)])
def test_an_empty_batch_passes(kind, shape):
    check_layout(kind(np.zeros(shape)), SHAPE)
    assert len(to_unit_range(kind(np.zeros(shape)), CPU)) == len(as_floats(kind(np.zeros(shape)))) == 0


def test_gradients_and_float_noise_pass():
    images = torch.tensor([-1e-7, 0.5, 1 + 1e-7], dtype=torch.float64, requires_grad=True)
    (3 * to_unit_range(images, CPU)).sum().backward()
    assert images.grad.tolist() == [3, 3, 3]


@either_kind
@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (UNIT * 255, "0-255"),
        ((UNIT - 0.45) / 0.22, "already normalised"),
        (UNIT * 2, "normalised or unclipped"),
        (np.where(PIXELS[1, 1, 1, 1] == PIXELS, np.nan, UNIT), "NaN"),
        (np.where(PIXELS[1, 1, 1, 1] == PIXELS, np.inf, UNIT), "infinite"),
    ],
)
def test_values_out_of_range_name_the_cause(kind, images, cause):
    with pytest.raises(InputError, match=cause):
        to_unit_range(kind(images), CPU)
    with pytest.raises(InputError, match=cause):
        as_floats(kind(images))


@either_kind
@pytest.mark.parametrize(
    ("given", "wanted", "cause"),
    [
        ((2, 8, 6, 3), SHAPE, "channels-last"),
        ((2, 8, 6, 1), (1, 8, 6), "channels-last"),
        ((8, 6, 3), SHAPE, "channels-last"),
        (SHAPE, SHAPE, "batch axis"),
        ((2, 8, 6), (1, 8, 6), "channel axis"),
        ((2, 1, 8, 6), SHAPE, "number of channels is 1"),
        ((2, 4, 8, 6), SHAPE, "number of channels is 4"),
        ((2, 3, 6, 8), SHAPE, "N x 3 x 8 x 6, got 2 x 3 x 6 x 8: the size is wrong"),
        ((2, 144), SHAPE, "number of axes"),
        ((), SHAPE, "a single number"),
    ],
)
def test_a_wrong_shape_names_the_cause(kind, given, wanted, cause):
    with pytest.raises(InputError, match=cause):
        check_layout(kind(np.zeros(given)), wanted)


@pytest.mark.parametrize(
    ("images", "cause"),
    [(PIXELS.astype(np.int64), "int64"), (torch.tensor(PIXELS > 9), "bool"), (list(PIXELS), "not a list")],
)
def test_a_wrong_type_is_named(images, cause):
    with pytest.raises(InputError, match=cause):
        check_layout(images, SHAPE)
