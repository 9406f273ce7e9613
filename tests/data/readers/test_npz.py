import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import NAMES, contents, expected, toy

IMAGES, LABELS = toy(shape=(6, 4, 3))  # a width that could pass for channels
SHAPE = (3, 6, 4)
IMAGE_FORMS = {
    "channels-last": IMAGES,
    "channels-first": IMAGES.transpose(0, 3, 1, 2),
    "column-major": np.asfortranarray(IMAGES),
    "opaque": np.concatenate([IMAGES, np.full((12, 6, 4, 1), 255, np.uint8)], 3),
    "int64": IMAGES.astype(np.int64),
    "float16": (IMAGES / 255).astype(np.float16),
    "big-endian": (IMAGES / 255).astype(">f4"),
    "float noise": IMAGES / 255 * (1 + 2e-7) - 1e-7,
}
LABEL_FORMS = {
    "numbers": {"y": LABELS, "classes": NAMES},
    "column": {"labels": LABELS[:, None].astype(float), "class_names": np.array(NAMES, "S")},
    "one-hot": {"targets": np.eye(3)[LABELS], "label_names": NAMES},
    "text": {"y": np.array(NAMES)[LABELS]},
    "named after the images": {"image_labels": LABELS, "classes": NAMES},
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_every_form_of_images_gives_the_same_pixels(tmp_path, form, save):
    save(tmp_path / "all.npz", x=IMAGE_FORMS[form], y=LABELS)
    assert contents(read_path(tmp_path / "all.npz"), SHAPE) == expected(IMAGES, LABELS, "012")


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_every_form_of_labels_gives_the_same_classes(tmp_path, form):
    np.savez(tmp_path / "all.npz", images=IMAGES, **LABEL_FORMS[form])
    source = read_path(tmp_path)
    assert source.classes == NAMES
    assert contents(source, SHAPE) == expected(IMAGES, LABELS)


@pytest.mark.parametrize("style", ["keras", "medmnist", "two files"])
def test_splits_are_read_from_keys_or_file_names(tmp_path, style):
    (x, y), (held_x, held_y) = toy(), toy(6, seed=1)
    names = NAMES[::-1]
    if style == "keras":
        np.savez(tmp_path / "a.npz", x_test=held_x, x_train=x, y_train=y, y_test=held_y, classes=names)
    elif style == "medmnist":
        np.savez(
            tmp_path / "a.npz",
            train_images=x,
            train_labels=y,
            val_images=held_x,
            val_labels=held_y,
            classes=names,
        )
    else:
        np.savez(tmp_path / "train.npz", x=x, y=y, classes=names)
        np.savez(tmp_path / "test.npz", x=held_x, y=held_y)
    source = read_path(tmp_path)
    assert source.classes == names
    assert contents(source) == expected(x, y, names) + expected(held_x, held_y, names, held_out=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": IMAGES.astype(float)}, "0-255"),
        ({"x": IMAGES / 128 - 1}, "already normalised"),
        ({"x": IMAGES * np.nan}, "NaN"),
        ({"x": IMAGES.astype(int) * 257}, "wider than 8 bits"),
        ({"x": IMAGES.reshape(12, -1)}, "N x H x W"),
        ({"x": np.zeros((12, 5, 5, 5))}, "no axis of 1, 3 or 4 channels"),
        ({"x": IMAGES.astype(object)}, "object"),
        ({"x": IMAGES[:5]}, "5 images for 12 labels"),
        ({"y": LABELS - 1}, r"y\[0\] is -1"),
        ({"y": LABELS / 2}, r"y\[1\] is 0.5"),
        ({"y": np.ones((12, 3))}, "one label an image"),
        ({"y": LABELS.astype(object)}, "Object arrays"),
        ({"y": LABELS.astype("M8[D]")}, "numbers or text"),
        ({"classes": NAMES[:2]}, r"y\[2\] is 2"),
        ({"classes": 3}, "list of names"),
        ({"x_test": IMAGES}, "its arrays are x, y, x_test"),
        ({"coarse_labels": LABELS}, "its arrays are x, y, coarse_labels"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, change, cause):
    np.savez(tmp_path / "all.npz", **{"x": IMAGES, "y": LABELS, **change})
    with pytest.raises(InputError, match=f"all.npz.*{cause}"):
        contents(read_path(tmp_path))


@pytest.mark.parametrize("damage", ["empty", "truncated", "altered"])
def test_a_damaged_archive_is_refused(tmp_path, damage):
    path = tmp_path / "all.npz"
    np.savez(path, x=IMAGES, y=LABELS)
    content = path.read_bytes()
    altered = content.replace(IMAGES[3].tobytes(), IMAGES[4].tobytes())
    path.write_bytes({"empty": b"", "truncated": content[:-40], "altered": altered}[damage])
    with pytest.raises(InputError, match=r"all\.npz.*cannot be read"):
        contents(read_path(path))
