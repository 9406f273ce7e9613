"""Which folder is a split and which a class, and what is refused as ambiguous."""

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import (
    NAMES,
    contents,
    expected,
    png,
    toy,
    write,
    write_folders,
    write_idx,
    write_parquet,
)

TRAIN, TEST = toy(), toy(seed=1)
BOTH = sorted(expected(*TRAIN) + expected(*TEST, held_out=True))


def write_split(root, layout, name, split):
    if layout == "parquet":
        write_parquet(root / f"{name}-00000-of-00001.parquet", *split)
    elif layout == "npz":
        np.savez(root / f"{name}.npz", x=split[0], y=split[1], classes=NAMES)
    elif layout == "idx":
        write_idx(root, name, *split)
    else:
        write_folders(root / name, *split)


@pytest.mark.parametrize("layout", ["folders", "parquet", "npz"])
@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("train", "eval"),
        ("seg_train", "seg_test"),
        ("TrainingData", "Validation Images"),
        ("train2017", "val2017"),
        ("train_val", "hold-out"),
        ("trainset", "evaluation"),
    ],
)
def test_splits_go_by_their_usual_names(tmp_path, layout, train, test):
    write_split(tmp_path, layout, train, TRAIN)
    write_split(tmp_path, layout, test, TEST)
    source = read_path(tmp_path)
    assert (source.classes, sorted(contents(source))) == (NAMES, BOTH)


@pytest.mark.parametrize(
    "pattern", ["{split}_set/{split}_set/{name}", "{split}/images/{name}", "{name}/{split}"]
)
def test_splits_may_be_wrapped_or_lie_below_the_classes(tmp_path, pattern):
    for split, images in {"train": TRAIN, "test": TEST}.items():
        write_folders(tmp_path, *images, [pattern.format(split=split, name=name) for name in NAMES])
    source = read_path(tmp_path)
    assert (source.classes, sorted(contents(source))) == (NAMES, BOTH)


@pytest.mark.parametrize(
    "names",
    [["beaker", "flask", "test_tube"], ["freight_train", "subway_train", "toy_train"], ["a/1", "b/2", "c/3"]],
)
def test_classes_that_only_sound_like_splits_are_classes(tmp_path, names):
    write_folders(tmp_path, *TRAIN, names)
    assert sorted(contents(read_path(tmp_path))) == sorted(
        expected(*TRAIN, [name.split("/")[0] for name in names])
    )


@pytest.mark.parametrize(
    ("outer", "cause"),
    [
        (["apprentissage", "essai"], "may be apprentissage, essai, or the folders in those: ant, bee, cow"),
        (["fold1", "fold2", "fold3"], "may be fold1, fold2, fold3, or the folders in those"),
        (["seg_train", "seg_test", "seg_pred"], "seg_pred beside seg_test, seg_train. If these are splits"),
        (["freight_train", "toy_train"], "If these are splits.* If they are classes"),
    ],
)
def test_folders_with_two_readings_are_refused_until_the_classes_are_named(tmp_path, outer, cause):
    for name in outer:
        write_folders(tmp_path / name, *TRAIN)
    with pytest.raises(InputError, match=cause):
        read_path(tmp_path)
    assert read_path(tmp_path, outer).classes == sorted(outer)


@pytest.mark.parametrize("flat", ["val", "val/images", "test"])
def test_a_flat_val_folder_is_refused_with_a_mend_that_works(tmp_path, flat):
    write_folders(tmp_path / "train", *TRAIN)
    write(tmp_path / flat / "ILSVRC2012_val_00000001.JPEG", png(TEST[0][0]))
    with pytest.raises(InputError, match=r"ImageNet's flat val folder.* set data.path to .*train, of which"):
        read_path(tmp_path)
    assert sorted(contents(read_path(tmp_path / "train"))) == sorted(expected(*TRAIN))


@pytest.mark.parametrize(
    ("layout", "stray", "cause"),
    [
        ("folders", "cache.npz", r"class folders of images \(train/ant, train/bee\) and .npz \(cache.npz\)"),
        ("folders", "train/ant/features.npz", "class folders of images .* and .npz"),
        ("folders", "results.parquet", "class folders of images .* and Hugging Face Parquet"),
        ("parquet", "embeddings.npz", "Hugging Face Parquet .* and .npz"),
        ("idx", "cifar/batches.meta", "CIFAR-10 folder .* and IDX files"),
    ],
)
def test_two_layouts_in_one_folder_are_both_named(tmp_path, layout, stray, cause):
    write_split(tmp_path, layout, "train", TRAIN)
    write(tmp_path / stray, b"")
    with pytest.raises(InputError, match=cause):
        read_path(tmp_path)


def test_a_readmes_pictures_are_no_layout(tmp_path):
    write_split(tmp_path / "data", "parquet", "train", TRAIN)
    for name in ("banner.png", "assets/a.png", "assets/b.png"):
        write(tmp_path / name, b"")
    assert contents(read_path(tmp_path)) == expected(*TRAIN)


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ("parquet", ["train", "extra"]),
        ("parquet", ["easy", "extra"]),
        ("npz", ["train", "extra"]),
        ("idx", ["train", "extra"]),
    ],
)
def test_a_split_of_unknown_use_is_not_merged(tmp_path, layout, names):
    for name in names:
        write_split(tmp_path, layout, name, TRAIN)
    with pytest.raises(InputError, match=r"extra.* may hold training images or held-out ones"):
        read_path(tmp_path)
