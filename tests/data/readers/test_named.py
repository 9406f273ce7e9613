import gzip
import hashlib
import io
from dataclasses import replace
from unittest.mock import Mock
from urllib.error import URLError

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.readers import named
from bater.data.readers.layouts import open_source
from tests.data.readers.builders import contents, expected, idx, toy, write_folders, write_idx

TRAIN, TEST = toy(), toy(6, seed=1)
CLOTHES = ["T-shirt/top", "Trouser", "Pullover"]
WANTED = expected(*TRAIN, CLOTHES) + expected(*TEST, CLOTHES, held_out=True)


@pytest.fixture(autouse=True)
def urlopen(tmp_path, monkeypatch):
    opener = Mock(side_effect=URLError("no network"))
    monkeypatch.setattr(named, "urlopen", opener)
    monkeypatch.setattr(named, "user_cache_path", lambda _: tmp_path / "cache")
    return opener


@pytest.fixture
def responses(monkeypatch):
    files = [idx(values) for values in (*TRAIN, *TEST)]
    checksums = tuple(hashlib.md5(file).hexdigest() for file in files)
    toy_set = replace(named.DOWNLOADS["fashion-mnist"], unpacked_md5=checksums)
    monkeypatch.setitem(named.DOWNLOADS, "fashion-mnist", toy_set)
    return [io.BytesIO(gzip.compress(file)) for file in files]


def test_a_download_resumes_and_then_serves_from_the_cache(urlopen, responses):
    urlopen.side_effect = [*responses[:2], TimeoutError("timed out"), *responses[2:]]
    with pytest.raises(InputError, match="timed out"):
        open_source("fashion-mnist", None)
    for _ in range(2):
        assert contents(open_source("fashion-mnist", None)) == WANTED
    assert urlopen.call_count == 5


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [(None, "no network"), (b"<html>", "Not a gzipped"), (gzip.compress(b"x", mtime=0), "checksum")],
)
def test_a_failed_download_stops_and_says_what_to_set(tmp_path, urlopen, name, answer, cause):
    if answer:
        urlopen.side_effect = [io.BytesIO(answer)]
    with pytest.raises(InputError, match=f"{cause}.*Set data.path .* {name},"):
        open_source(name, None)
    assert not list(tmp_path.rglob("*ubyte*"))


def test_a_cache_that_cannot_be_written_says_what_to_set(tmp_path, urlopen, responses):
    urlopen.side_effect = responses
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match=r"Set data\.path"):
        open_source("fashion-mnist", None)


def test_a_local_copy_gets_the_class_names_without_a_download(tmp_path, urlopen):
    write_idx(tmp_path, "train", *TRAIN)
    write_idx(tmp_path, "t10k", *TEST)
    source = open_source("fashion-mnist", tmp_path)
    assert (source.classes, contents(source)) == (CLOTHES, WANTED)
    urlopen.assert_not_called()


@pytest.mark.parametrize("name", ["mnist-5k", "mnist", "mine"])
def test_a_path_wins_over_the_name(tmp_path, name):
    write_folders(tmp_path, *TRAIN)
    assert sorted(contents(open_source(name, tmp_path))) == sorted(expected(*TRAIN))


@pytest.mark.parametrize(
    ("name", "path", "cause"),
    [
        ("minst", None, "Did you mean 'mnist'"),
        ("cifar10", None, "cannot fetch 'cifar10'.*Set data.path"),
        ("mnist", "gone", "does not exist"),
        ("mnist-5k", "gone", "does not exist"),
        ("mine", "photos.zip", "Unpack an archive"),
    ],
)
def test_missing_data_is_never_replaced(tmp_path, urlopen, name, path, cause):
    (tmp_path / "photos.zip").touch()
    with pytest.raises(InputError, match=cause):
        open_source(name, path and tmp_path / path)
    urlopen.assert_not_called()


def test_mnist_5k_needs_no_network(urlopen):
    source = open_source("mnist-5k", None)
    (part,) = source.parts
    images, labels = np.array([picture for _, picture in part.pictures()]), np.array(part.labels)
    assert source.classes == list("0123456789")
    assert (images.shape, images.dtype, images.max()) == ((5000, 28, 28), np.uint8, 255)
    assert [(labels == name).sum() for name in source.classes] == [500] * 10
    # Upright and rightly labelled: a one is a vertical stroke, and a zero has a hole.
    one, zero = images[labels == "1"].mean(0), images[labels == "0"].mean(0)
    assert one[:, 14].sum() > 2 * one[14].sum()
    assert zero[14, 14] < 20 < 200 < one[14, 14]
    urlopen.assert_not_called()
