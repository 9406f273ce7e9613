import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from bater.core.errors import InputError
from bater.data.prepare import prepare
from bater.data.readers.layouts import open_source
from bater.data.splits import split_images
from bater.settings import DataSettings
from tests.data.readers.builders import toy
from tests.data.test_prepare import DIGITS, prepared, written

IMAGES, LABELS = toy(90)


def rows_of(tmp_path, splits, layout="npz", **settings):
    """Prepare splits that are given as numbers of IMAGES, and return the rows of both tables."""
    root = written(
        layout, tmp_path / "in", {name: (IMAGES[each], LABELS[each]) for name, each in splits.items()}
    )
    return [row for table in prepared(root, tmp_path / "out", **settings) for row in table.read().to_pylist()]


@pytest.mark.parametrize("layout", ["folders", "parquet"])
@pytest.mark.parametrize(
    "splits",
    [
        {"train": np.arange(60), "test": np.arange(60, 90).repeat(10)},
        {"train": np.arange(60), "val": np.arange(60, 90), "test": np.arange(60, 90)},
        {"train": np.tile(np.arange(90), 3)},
        {"train": np.r_[np.arange(90), [5] * 12]},
    ],
    ids=["held out ten times over", "val is test", "no splits", "one many times"],
)
def test_copies_stay_in_one_split(tmp_path, capsys, layout, splits):
    rows, numbers = rows_of(tmp_path, splits, layout, calibration=10), np.concatenate([*splits.values()])
    assert sorted(row["source"] for row in rows) == list(range(len(numbers)))
    assert Counter((row["pixels"], row["label"]) for row in rows) == Counter(
        (IMAGES[number].tobytes(), LABELS[number]) for number in numbers
    )
    assert len({(row["pixels"], row["side"]) for row in rows}) == 90
    sizes = Counter(row["side"] for row in rows)
    assert len(sizes) == 4
    assert sizes["calibration"] >= 10
    assert (
        f"warning: {len(numbers) - 90} images are copies or near copies of others" in capsys.readouterr().err
    )


def test_held_out_copies_of_training_images_are_left_out_and_training_stays(tmp_path, capsys):
    rows = rows_of(tmp_path, {"train": np.arange(60), "test": np.arange(57, 90)})
    assert {row["source"] for row in rows if row["side"] == "train"} == set(range(60))
    assert {row["source"] for row in rows if row["side"] != "train"} == set(range(63, 93))
    warning = capsys.readouterr().err
    assert "3 held-out images are copies or near copies of training images, and are left out" in warning
    assert f"test.npz:x#0 = {tmp_path}/in/train.npz:x#57" in warning


@pytest.mark.parametrize(
    "train", [np.arange(60), np.arange(60).repeat(2)], ids=["none", "among training images"]
)
def test_without_held_out_copies_the_split_is_as_it_was_drawn(tmp_path, capsys, train):
    rows = rows_of(tmp_path, {"train": train, "test": np.arange(60, 90)})
    labels, held_out = np.r_[LABELS[train], LABELS[60:]], np.arange(len(train) + 30) >= len(train)
    drawn = split_images(labels, held_out, DIGITS, DataSettings(calibration=2, fit_share=0.5), 0)
    assert [row["source"] for row in rows] == [*drawn.train, *drawn.test]
    assert [row["side"] for row in rows[len(train) :]] == drawn.test_splits.tolist()
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("test", [np.arange(30), np.arange(60, 62).repeat(15)])
def test_too_few_distinct_images_are_refused(tmp_path, test):
    with pytest.raises(InputError, match=r"Only [02] held-out images are no copies"):
        rows_of(tmp_path, {"train": np.arange(60), "test": test})


def scene(seed):
    """A colour picture with detail at several scales, as a photo has."""
    rng = np.random.default_rng(seed)
    coarse = (Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (8, 16, 32))
    return np.mean([each.resize((200, 200), Image.Resampling.BICUBIC) for each in coarse], 0).astype(np.uint8)


def frame(picture, number):
    return picture[number : number + 128, 2 * number : 2 * number + 128]


def encoding(picture, number):
    file, side = io.BytesIO(), 128 - 8 * number
    Image.fromarray(frame(picture, 0)).resize((side, side)).save(file, "JPEG", quality=95 - 20 * number)
    return np.asarray(Image.open(file).resize((128, 128)))


def exposure(picture, number):
    grain = np.random.default_rng(number).normal(0, 5, (128, 128, 3))
    return (frame(picture, 0) * (1 - number / 10) + grain).clip(0, 255).astype(np.uint8)


def sides_of(tmp_path, images, labels):
    root = written("npz", tmp_path / "in", {"train": (np.array(images), labels)})
    tables = prepared(root, tmp_path / "out", size=[32, 32], calibration=5)
    sides = {row["source"]: row["side"] for table in tables for row in table.read().to_pylist()}
    return np.array([sides[number] for number in range(len(images))])


@pytest.mark.parametrize(
    ("copy", "scenes", "each"), [(frame, 18, 20), (frame, 60, 3), (encoding, 60, 4), (exposure, 60, 4)]
)
def test_near_copies_stay_in_one_split(tmp_path, capsys, copy, scenes, each):
    images = [copy(picture, number) for picture in map(scene, range(scenes)) for number in range(each)]
    sides = sides_of(tmp_path, images, np.arange(scenes).repeat(each) % 2).reshape(scenes, each)
    assert (sides == sides[:, :1]).all()
    assert len(set(sides[:, 0])) == 4
    assert f"warning: {scenes * (each - 1)} images are copies or near copies" in capsys.readouterr().err


def test_a_fixed_cameras_images_are_no_copies(tmp_path, capsys):
    images = np.array([frame(scene(0), 0)] * 90)
    for number, image in enumerate(images):
        image[48:80, 48:80] = scene(number + 1)[::6, ::6][:32, :32]
    sides_of(tmp_path, images, LABELS)
    assert "warning" not in capsys.readouterr().err


def test_a_class_that_looks_alike_throughout_is_still_split(tmp_path, capsys):
    images = [
        frame(picture, number % 5) + number for picture in map(scene, range(10)) for number in range(10)
    ]
    sides = sides_of(tmp_path, images, np.arange(10).repeat(10)).reshape(10, 10)
    assert ((sides == "train").sum(1) == 6).all()
    assert "look like most of their class" in capsys.readouterr().err


def test_the_built_in_digits_are_split_as_drawn(tmp_path, capsys):
    source, settings = open_source("mnist-5k", None), DataSettings()
    split = prepare(source, "digits", settings, 0, tmp_path / "train.parquet", tmp_path / "test.parquet")
    assert (len(split.train), len(split.test)) == (3000, 2000)
    assert "warning" not in capsys.readouterr().err
