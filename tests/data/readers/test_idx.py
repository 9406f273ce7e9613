import struct

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import contents, expected, idx, toy, write_idx

TRAIN, TEST = toy(24, classes=12), toy(5, seed=1)


@pytest.mark.parametrize(("folder", "suffixes"), [("", [""]), ("", [".gz"]), ("MNIST/raw", ["", ".gz"])])
def test_packed_or_not_each_image_is_read_once(tmp_path, folder, suffixes):
    for suffix in suffixes:
        write_idx(tmp_path / folder, "train", *TRAIN, suffix)
        write_idx(tmp_path / folder, "t10k", *TEST, suffix)
    source = read_path(tmp_path)
    assert source.classes == [str(label) for label in range(12)]
    assert contents(source) == expected(*TRAIN, range(12)) + expected(*TEST, range(12), held_out=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "does not start as an IDX file"),
        (idx(TRAIN[1]), "does not start as an IDX file"),
        (idx(TRAIN[0])[:10], "truncated"),
        (idx(TRAIN[0])[:-1], "truncated, after 23 of 24"),
        (idx(TRAIN[0]) + b"\0", "goes on after its 24 items"),
        (idx(TEST[0]), "5 images, and its label file 24 labels"),
        (struct.pack(">4I", 0x803, 24, 2**32 - 1, 2**32 - 1), "past the limit"),
    ],
    ids=["empty", "labels", "cut header", "cut pixels", "too long", "other count", "huge"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    write_idx(tmp_path, "train", *TRAIN)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(InputError, match=f"train-images-idx3-ubyte cannot be read: .*{cause}"):
        contents(read_path(tmp_path))


def test_an_altered_gzip_file_fails_its_checksum(tmp_path):
    write_idx(tmp_path, "train", *TRAIN, ".gz")
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes().replace(TRAIN[0][3].tobytes(), np.zeros_like(TRAIN[0][3]).tobytes()))
    with pytest.raises(InputError, match="CRC"):
        contents(read_path(tmp_path))


def test_a_missing_half_is_named(tmp_path):
    write_idx(tmp_path, "train", *TRAIN)
    (tmp_path / "train-labels-idx1-ubyte").unlink()
    with pytest.raises(InputError, match="no IDX file of labels for 'train'"):
        read_path(tmp_path)


@pytest.mark.parametrize(
    "sets", [["MNIST/train", "KMNIST/train"], ["emnist-digits-train", "emnist-letters-train"]]
)
def test_two_data_sets_are_not_mixed(tmp_path, sets):
    for path in (tmp_path / name for name in sets):
        write_idx(path.parent, path.name, *TRAIN)
    with pytest.raises(InputError, match="several data sets"):
        read_path(tmp_path)
