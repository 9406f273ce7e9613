import os
import pickle
import struct

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import NAMES, contents, expected, toy, write_cifar

TRAIN, TEST = toy(10, (32, 32, 3)), toy(3, (32, 32, 3), seed=1)
WANTED = expected(*TRAIN) + expected(*TEST, held_out=True)
SHAPE = (3, 32, 32)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_torchvisions_folder_is_read(tmp_path, protocol, order):
    write_cifar(tmp_path / "cifar-10-batches-py", TRAIN, TEST, protocol=protocol, order=order)
    source = read_path(tmp_path)
    assert source.classes == NAMES
    assert contents(source, SHAPE) == WANTED


@pytest.mark.filterwarnings("ignore")
def test_batches_from_python_2_are_read(tmp_path):
    pixels = TEST[0].transpose(0, 3, 1, 2).tobytes()
    batch = (
        b"\x80\x02}(U\x06labels](K\x00K\x01K\x02eU\x04data"
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x03M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T" + struct.pack("<I", len(pixels)) + pixels + b"tbu."
    )
    assert pickle.loads(batch, encoding="latin1")["data"].tobytes() == pixels  # as torchvision reads it
    write_cifar(tmp_path, TRAIN, TEST)
    (tmp_path / "test_batch").write_bytes(batch)
    (tmp_path / "batches.meta").write_bytes(b"\x80\x02}U\x0blabel_names](U\x03antU\x03beeU\x03cowes.")
    assert contents(read_path(tmp_path), SHAPE) == WANTED


@pytest.mark.parametrize("file", ["batches.meta", "data_batch_3"])
def test_a_pickle_that_names_a_function_is_refused_and_not_run(tmp_path, file):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar(tmp_path, TRAIN, TEST)
    (tmp_path / file).write_bytes(pickle.dumps({"labels": MakesFolder()}))
    with pytest.raises(InputError, match=rf"{file} .* asks to run \w+\.mkdir"):
        read_path(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("test_batch", None, "No such file"),
        ("test_batch", [], "not a CIFAR-10 file"),
        ("test_batch", {"labels": [0]}, "has no 'data'"),
        ("test_batch", {"labels": [3]}, "labels that batches.meta does not name"),
        ("test_batch", {"labels": [1.0]}, "labels that batches.meta does not name"),
        ("test_batch", {"labels": np.arange(3)}, "not a CIFAR-10 file"),
        ("test_batch", {"labels": [0], "data": np.zeros((1, 784), np.uint8)}, "1 colour images of 32 x 32"),
        ("batches.meta", {"label_names": 10}, "not a CIFAR-10 file"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, file, content, cause):
    write_cifar(tmp_path, TRAIN, TEST)
    (tmp_path / file).unlink()
    if content is not None:
        (tmp_path / file).write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=f"{file} .*{cause}"):
        contents(read_path(tmp_path), SHAPE)
