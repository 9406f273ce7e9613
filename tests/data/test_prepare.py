import tracemalloc

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data import scratch
from bater.data.prepare import prepare
from bater.data.readers.layouts import read_path
from bater.data.store import ImageTable
from bater.settings import DataSettings
from tests.data.readers.builders import NAMES, toy, write_cifar, write_folders, write_idx, write_parquet

DIGITS = ["0", "1", "2"]


def prepared(path, out, seed=0, **settings):
    settings = DataSettings(**{"size": [6, 5], "calibration": 2, "fit_share": 0.5, **settings})
    paths = out / "train.parquet", out / "test.parquet"
    prepare(read_path(path), "toy", settings, seed, *paths)
    return [ImageTable(path) for path in paths]


def written(layout, root, splits):
    root.mkdir()
    if layout == "cifar":
        train, test = ((np.stack([images] * 3, -1), labels) for images, labels in splits.values())
        write_cifar(root, train, test, DIGITS)
        return root
    for split, (images, labels) in splits.items():
        if layout == "folders":
            write_folders(root / split, images, labels, DIGITS)
        elif layout == "parquet":
            write_parquet(root / f"{split}.parquet", images, labels, DIGITS)
        elif layout == "npz":
            np.savez(root / f"{split}.npz", x=images, y=labels)
        else:
            write_idx(root, split, images, labels, layout.removeprefix("idx"))
    return root


@pytest.mark.parametrize("in_class_order", [True, False])
@pytest.mark.parametrize("names", [["train"], ["train", "test"]])
def test_every_layout_gives_the_same_tables(tmp_path, names, in_class_order):
    splits = {name: toy(15, (32, 32), seed=seed) for seed, name in enumerate(names)}
    if in_class_order:
        splits = {name: (images, np.sort(labels)) for name, (images, labels) in splits.items()}
    # `source` counts in the layout's own order, and folders hold their images class by class.
    columns = ["side", "label", "pixels"] + ["source"] * in_class_order
    found = {}
    for layout in ["npz", "folders", "parquet", "idx", "idx.gz"] + ["cifar"] * ("test" in names):
        tables = prepared(written(layout, tmp_path / layout, splits), tmp_path / f"{layout}-out")
        found[layout] = [(table.info, table.read(columns).to_pydict()) for table in tables]
        assert found[layout] == found["npz"], layout


@pytest.mark.parametrize("classes", [2, 143])
def test_each_row_holds_its_own_image_and_class(tmp_path, monkeypatch, capsys, classes):
    monkeypatch.setattr(scratch, "_PIECE_BYTES", 1000)
    images, labels = toy(classes * 10, (6, 5, 3), classes)
    names = [f"猫 {classes - label}" for label in range(classes)]
    np.savez(tmp_path / "all.npz", x=images, y=labels, classes=names)
    train, test = prepared(tmp_path / "all.npz", tmp_path / "out", channels=3)
    for table, each in ((train, 6), (test, 4)):
        sources = table.column("source")
        assert (table.info.name, table.info.classes) == ("toy", names)
        assert np.bincount(table.column("label")).tolist() == [each] * classes
        np.testing.assert_array_equal(table.column("label"), labels[sources])
        np.testing.assert_array_equal(table.pixels(table.read()), images[sources].transpose(0, 3, 1, 2))
    assert sorted([*train.column("source"), *test.column("source")]) == list(range(len(images)))
    assert set(train.column("side")) == {"train"}
    rest = 2 * classes - 1
    assert test.column("side").tolist() == ["calibration"] * 2 + ["fit"] * rest + ["evaluation"] * rest
    assert "warning" not in capsys.readouterr().err


@pytest.fixture
def photos(tmp_path):
    write_folders(tmp_path / "photos", *toy(30))
    return tmp_path / "photos"


def test_the_same_seed_gives_the_same_bytes(tmp_path, photos):
    def files(out, seed):
        prepared(photos, tmp_path / out, seed)
        return {path.name: path.read_bytes() for path in (tmp_path / out).iterdir()}

    assert files("a", 0) == files("b", 0) != files("c", 1)


def test_chosen_classes_keep_their_order_and_others_are_not_decoded(tmp_path, photos):
    (photos / "bee/broken.png").touch()
    train, _ = prepared(photos, tmp_path / "out", classes=["cow", "ant"])
    assert (train.info.classes, len(train)) == (["cow", "ant"], 12)
    class_of = {pixels.tobytes(): NAMES[label] for pixels, label in zip(*toy(30), strict=True)}
    for row in train.read().to_pylist():
        assert class_of[row["pixels"]] == train.info.classes[row["label"]]


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        (["ant", "cows"], "'cows'.*Did you mean 'cow'"),
        (["ant", "bee", "ant"], "'ant' is listed twice"),
        (["ant"], "two classes or more. Found: ant"),
        ([], "'empty' has 0 of the 2 images"),
    ],
)
def test_a_class_that_cannot_be_used_is_named(tmp_path, photos, classes, cause):
    (photos / "empty").mkdir()
    with pytest.raises(InputError, match=cause):
        prepared(photos, tmp_path / "out", classes=classes)


@pytest.mark.parametrize("count", [2, 25])
def test_broken_images_are_listed_and_nothing_is_written(tmp_path, photos, count):
    for number in range(count):
        (photos / f"bee/broken {number}.png").touch()
    with pytest.raises(InputError) as refusal:
        prepared(photos, tmp_path / "out")
    assert str(refusal.value).count(".png: empty") == min(count, 20)
    assert ("may be more" in str(refusal.value)) == (count > 20)
    assert not list((tmp_path / "out").iterdir())


def test_the_classes_and_the_splits_are_printed(tmp_path, capsys):
    splits = {"training_set": toy(12), "test_set": toy(9, seed=1)}
    prepared(written("folders", tmp_path / "in", splits), tmp_path / "out")
    assert capsys.readouterr().out.splitlines() == [
        "Classes (3): 0, 1, 2.",
        "Splits in the data: training_set (12, for training), test_set (9, held out).",
    ]


@pytest.mark.parametrize(("names", "noted"), [(["1", "2", "10"], True), (["01", "02", "10"], False)])
def test_numbers_that_sort_otherwise_as_text_are_pointed_out(tmp_path, capsys, names, noted):
    write_folders(tmp_path / "in", *toy(30), names)
    assert prepared(tmp_path / "in", tmp_path / "out")[0].info.classes == sorted(names)
    assert ("numeric order" in capsys.readouterr().out) == noted


@pytest.mark.parametrize("layout", ["parquet", "npz"])
@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["ant", "crane", "bee", "crane"], "same name, 'crane', to the labels 1, 3"),
        (["ant", "nan", "bee", "cow"], "'nan' may be a missing value or a class"),
        (["ant", "N/A", "bee", "cow"], "'N/A' may be a missing value or a class"),
    ],
)
def test_a_doubtful_class_name_is_refused_unless_it_is_left_out(tmp_path, layout, names, cause):
    images, labels = toy(40, classes=4)
    path = tmp_path / f"all.{layout}"
    if layout == "npz":
        np.savez(path, x=images, y=labels, classes=names)
    else:
        write_parquet(path, images, labels, names)
    with pytest.raises(InputError, match=cause):
        prepared(path, tmp_path / "out")
    assert len(prepared(path, tmp_path / "out", classes=["ant", "bee"])[0]) == 12


@pytest.mark.parametrize(
    ("factor", "first", "likely"),
    [(16, 16, 4095), (64, 64, 16383), (256, 16, 4095)],
    ids=["12 bits", "14 bits", "one image of 12 bits"],
)
def test_fewer_bits_in_16_are_refused_until_the_white_level_is_stated(tmp_path, factor, first, likely):
    images, labels = toy(30)
    deep = images.astype(np.uint16) * np.uint16([first, *[factor] * 29])[:, None, None]
    write_folders(tmp_path / "in", deep, labels)
    with pytest.raises(InputError, match=f"data.white_level to the value of white, such as {likely},"):
        prepared(tmp_path / "in", tmp_path / "out")
    for white_level in (256 * factor - 1, 65535):
        train, _ = prepared(tmp_path / "in", tmp_path / "out", white_level=white_level)
        wanted = deep[:, None] // ((white_level + 1) // 256)
        assert train.info.white_level == white_level
        assert set(train.read()["pixels"].to_pylist()) <= {each.astype(np.uint8).tobytes() for each in wanted}


@pytest.mark.parametrize("layout", ["folders", "parquet", "npz", "idx.gz"])
def test_peak_memory_does_not_grow_with_the_pixels(tmp_path, monkeypatch, layout):
    side = 128
    monkeypatch.setattr(scratch, "_PIECE_BYTES", 4 * side**2)
    monkeypatch.setattr("bater.core.tables._ROW_GROUP_BYTES", 4 * side**2)

    def peak(count):
        root = written(layout, tmp_path / str(count), {"train": toy(count, (side, side))})
        tracemalloc.start()
        try:
            prepared(root, tmp_path / "out", size=side)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(15)  # imports and caches fill here
    assert peak(450) - peak(150) < 0.15 * 300 * side**2
