from pathlib import Path

import pytest

from bater.core.errors import InputError
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import NAMES, contents, expected, png, toy, write, write_folders

IMAGES, LABELS = toy()


@pytest.mark.parametrize("names", [["=1+1", "Big cat", "猫 é"], ["bus", "car", "train"], ["1", "10", "2"]])
def test_folder_names_are_the_classes_in_text_order(tmp_path, names):
    write_folders(tmp_path, IMAGES, LABELS, names)
    source = read_path(tmp_path)
    assert source.classes == names
    assert sorted(contents(source)) == sorted(expected(IMAGES, LABELS, names))


@pytest.mark.parametrize("splits", [["train"], ["train", "val", "test"], ["Training", "VALIDATION"]])
@pytest.mark.parametrize("wrapper", ["", "unpacked"])
def test_split_folders_say_what_is_held_out(tmp_path, splits, wrapper):
    wanted = []
    for number, split in enumerate(splits):
        write_folders(tmp_path / wrapper / split, *toy(seed=number))
        wanted += expected(*toy(seed=number), held_out=number > 0)
    source = read_path(tmp_path)
    assert source.classes == NAMES
    assert sorted(contents(source)) == sorted(wanted)


def test_odd_names_count_and_litter_does_not(tmp_path):
    for name, pixels in zip(["ant/A B.PNG", "bee/trip/é 猫.JPG", "cow/bare"], IMAGES, strict=False):
        write(tmp_path / "train" / name, png(pixels))
    for folder in (tmp_path, tmp_path / "train", tmp_path / "train/ant"):
        for name in (".DS_Store", "Thumbs.db", "__MACOSX/ant/a.png", "._a.png", "notes.txt"):
            write(folder / name, b"litter")
    assert contents(read_path(tmp_path)) == expected(IMAGES[:3], LABELS[:3])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([".DS_Store"], "holds no images"),
        (["ant/notes.txt", "bee/notes.txt"], "holds no images"),
        (["ant/a.png", "loose.JPG"], "no class folder: loose.JPG"),
        (["train/ant/a.png", "test/loose.png"], "no class folder: loose.png"),
        (["train/ant/a.png", "extra/ant/a.png"], "extra beside train"),
        (
            ["train/LICENSE", "train/ant/a.png", "test/LICENSE", "test/ant/a.png", "extra/a.png"],
            "extra beside",
        ),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, files, cause):
    for name in files:
        write(tmp_path / name, b"")
    with pytest.raises(InputError, match=cause):
        read_path(tmp_path)


def test_a_folder_that_cannot_be_listed_is_named(tmp_path, monkeypatch):
    def refuse(folder):
        raise PermissionError(13, "Permission denied", str(folder))

    monkeypatch.setattr(Path, "iterdir", refuse)
    with pytest.raises(InputError, match=f"Permission denied.*{tmp_path.name}"):
        read_path(tmp_path)
