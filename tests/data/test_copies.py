from collections import Counter

import numpy as np
import pytest

from bater.core.errors import InputError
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
    assert f"warning: {len(numbers) - 90} images are exact copies of others" in capsys.readouterr().err


def test_held_out_copies_of_training_images_are_left_out_and_training_stays(tmp_path, capsys):
    rows = rows_of(tmp_path, {"train": np.arange(60), "test": np.arange(57, 90)})
    assert {row["source"] for row in rows if row["side"] == "train"} == set(range(60))
    assert {row["source"] for row in rows if row["side"] != "train"} == set(range(63, 93))
    warning = capsys.readouterr().err
    assert "3 held-out images are exact copies of training images, and are left out" in warning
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
