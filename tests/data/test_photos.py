import io
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from bater.core.errors import InputError
from bater.data.prepare_photos import prepare_photos
from bater.data.readers.photos import find_labels_file, read_photos
from bater.data.readers.source import Part, Source
from bater.data.splits import split_photos
from bater.data.store import ImageInfo, ImageTable
from bater.settings import DataSettings
from bater.settings.served import Preprocessing
from tests.data.readers.builders import png, toy, write, write_parquet

STEPS = Preprocessing(resize=[8], crop=[6, 6], interpolation="bilinear")
INFO = ImageInfo("toy", [f"c{number}" for number in range(256)], (3, 6, 6), preprocessing=STEPS)


def folder(root, names):
    for name in names:
        write(root / name, b"")
    return root


def listed(root, labels_file=None):
    """Each photo's label and whether it is held out, by its path."""
    return {
        picture.relative_to(root).as_posix(): (label, part.held_out)
        for part in read_photos(root, labels_file).parts
        for label, (_, picture) in zip(part.labels, part.pictures(), strict=True)
    }


@pytest.mark.parametrize(
    ("photos", "others"),
    [
        (["a.jpg", "b.PNG"], ["notes.txt", ".DS_Store", "labels.csv"]),
        (["images/a.jpg", "images/b.jpg"], ["LICENSE", "boxes/a.xml"]),
        (["a.jpg", "cats/b.jpg", "dogs/c.jpg"], []),
        (["set/train/a.jpg", "set/val/b.jpg"], []),
        (["cars_train/a.jpg", "cars_val/b.jpg"], []),
        (["train_1.jpg", "test_1.jpg"], ["train_1.jpg:Zone.Identifier"]),
        (["IMG_1.HEIC", "IMG_2.HEIC"], ["IMG_1.AAE"]),
    ],
)
def test_folders_without_classes_are_unlabelled(tmp_path, photos, others):
    folder(tmp_path, photos + others)
    assert read_photos(tmp_path, None).classes == []
    assert listed(tmp_path) == {name: ("", "val/" in name) for name in photos}


def test_class_folders_and_other_layouts_keep_their_labels(tmp_path):
    root = folder(tmp_path / "folders", ["train/cat/a.jpg", "test/dog/b.jpg"])
    assert listed(root) == {"train/cat/a.jpg": ("cat", False), "test/dog/b.jpg": ("dog", True)}
    write_parquet(tmp_path / "hub/data/train.parquet", *toy(3))
    for path in tmp_path / "hub", tmp_path / "hub/data/train.parquet":
        assert read_photos(path, None).parts[0].labels == ["ant", "bee", "cow"]


def test_a_labels_file_is_found_only_at_the_top(tmp_path):
    folder(tmp_path, ["one/Labels.CSV", "a.npz"])
    assert find_labels_file(tmp_path / "one") == tmp_path / "one/Labels.CSV"
    assert find_labels_file(tmp_path) is find_labels_file(tmp_path / "a.npz") is None


def labelled(root, text, photos=("images/1.jpg", "images/2.jpg")):
    write(root / "labels.csv", text if isinstance(text, bytes) else text.encode())
    return [label for label, _ in listed(folder(root, photos), root / "labels.csv").values()]


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n2.jpg,1\nabsent.jpg,5\n1.jpg,2\n1.jpg,2\n",
        "\ufeffimages\\1.jpg;2\r\n.\\images\\2.JPG;1\r\n",
        "File\tLabel\r\n1.jpg\t2\r\n2.jpg\t1".encode("utf-8-sig"),
        'My photos\n\nnote, Label , File name\n"a, b", 2.0 , "1.jpg"\n,1.0,2.jpg\n,,\n',
        "1.jpg 2\n2.jpg 1\n",
        "1,2\n2,1\n",
        "label,id\n2,1\n1,2\n",
        ",image_id,class\n1,2,1\n2,1,2\n",
        "C:\\old\\images\\1.jpg,2\nC:\\old\\images\\2.jpg,1\n",
        "other/1.jpg,7\nimages/1.jpg,2\nimages/2.jpg,1\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, text):
    assert labelled(tmp_path, text) == ["2", "1"]


def test_a_csv_may_name_a_folder_above_the_photos(tmp_path):
    text = "train/a.jpg,cat\nval/a.jpg,NA\n"
    assert labelled(tmp_path / "val", text, ["a.jpg"]) == ["NA"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x/a.jpg,1\nb.jpg,\n", "no label for 2 of the 3 photos: b.jpg, y/a.jpg"),
        ("x/a.jpg,1\ny/a.jpg,1\nb.jpg,1\nb,2\n", r"different labels: b.jpg \(1, 2\)"),
        ("a.jpg,1\nb.jpg,1\n", r"several files: 'a.jpg' \(x/a.jpg, y/a.jpg\)"),
        ("b.jpg,1,2\n", "several columns .* called 'label'"),
        ("file\nb.jpg\n", "no column for the labels"),
        ("", "names none of the photos"),
        ("b.jpg,café".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_examples(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        labelled(tmp_path, text, ["x/a.jpg", "y/a.jpg", "b.jpg"])


def settings(**changes):
    return DataSettings(**{"holdout": 1, "calibration": 4, "fit_share": 0.5, **changes})


def test_the_split_is_seeded_disjoint_and_limited():
    none = np.zeros(100, bool)
    split = split_photos(none, settings(holdout=0.3), 0)
    assert sorted([*split.train, *split.test]) == list(range(100))
    assert Counter(split.test_splits) == {"calibration": 4, "fit": 13, "evaluation": 13}
    limited = split_photos(none, settings(holdout=0.3, train_limit=5, test_limit=10), 0)
    assert [*limited.train, *limited.test] == [*split.train[:5], *split.test[:10]]
    assert set(split_photos(none, settings(holdout=0.3), 1).test) != set(split.test)


@pytest.mark.parametrize(("holdout", "training", "needed"), [(1, 0, 8), (0.25, 0, 30), (0.25, 50, 8)])
def test_too_few_photos_are_told_the_least_that_will_do(holdout, training, needed):
    def split(count):
        return split_photos(np.arange(training + count) >= training, settings(holdout=holdout), 0)

    assert len(split(needed).test) == 8
    with pytest.raises(InputError, match=f"There are {needed - 1} .* at least {needed} are needed"):
        split(needed - 1)


def test_too_low_a_limit_is_named():
    with pytest.raises(InputError, match=r"data\.test_limit is 7, and at least 8"):
        split_photos(np.zeros(100, bool), settings(test_limit=7), 0)


def photos(root, count=40, seed=0):
    """Noise in which the red channel of photo i is i, which is what `predict` answers."""
    images = toy(count, (16, 24, 3), seed=seed)[0]
    images[..., 0] = np.arange(count)[:, None, None]
    for number, pixels in enumerate(images):
        write(root / f"{number:02}.png", png(pixels))
    return images


def predict(images):
    assert len(images) <= 16
    return images[:, 0, 0, 0].astype(int)


def prepared(source, out, max_side=0, info=INFO, named=True, **changes):
    paths = out / "train.parquet", out / "test.parquet"
    lines = prepare_photos(source, info, [], named, predict, settings(**changes), max_side, 0, *paths)
    return "\n".join(lines), *map(ImageTable, paths)


@pytest.mark.parametrize(("max_side", "size"), [(0, (24, 16)), (24, (24, 16)), (12, (12, 8))])
def test_the_tables_hold_the_served_pixels_the_photos_and_the_models_answers(tmp_path, max_side, size):
    images = photos(tmp_path / "in")
    text, train, test = prepared(read_photos(tmp_path / "in", None), tmp_path, max_side)
    assert (len(train), len(test), train.columns) == (0, 40, test.columns)
    assert test.info.model_labelled
    assert "40 photos: 4 calibration, 18 fit, 18 evaluation" in text
    assert "answers stand in" in text
    assert ("36 of the 36" in text and "served.max_side" in text) == (max_side == 12)
    assert "warning" not in text
    rows = test.read()
    for row, pixels in zip(rows.to_pylist(), test.pixels(rows), strict=True):
        original = Image.fromarray(images[row["source"]])
        served = original.resize((12, 8), Image.Resampling.BILINEAR).crop((3, 1, 9, 7))
        np.testing.assert_array_equal(pixels.transpose(1, 2, 0), served)
        assert row["label"] == row["source"]
        if row["side"] == "calibration":
            assert row["file"] is None
        else:
            stored = Image.open(io.BytesIO(row["file"]))
            np.testing.assert_array_equal(stored, original.resize(size, Image.Resampling.LANCZOS))


@pytest.mark.parametrize(("holdout", "rows", "use"), [(1, 0, "are not used"), (0.5, 20, "fill the training")])
def test_only_the_users_val_photos_are_held_out(tmp_path, holdout, rows, use):
    photos(tmp_path / "in/train", 20)
    photos(tmp_path / "in/val", 10, seed=1)
    text, train, test = prepared(read_photos(tmp_path / "in", None), tmp_path, holdout=holdout)
    assert sorted(test.column("source")) == list(range(20, 30))
    assert sorted(train.column("label")) == list(range(rows))
    assert train.read()["file"].null_count == rows
    assert f"20 training photos {use}" in text
    assert "Splits in the data: train (20, for training), val (10, held out)." in text


def test_labels_from_a_csv_are_kept_and_checked(tmp_path):
    def run(label, **options):
        (tmp_path / "l.csv").write_text("".join(f"{number:02},{label(number)}\n" for number in range(40)))
        return prepared(read_photos(tmp_path / "in", tmp_path / "l.csv"), tmp_path, **options)

    photos(tmp_path / "in")
    text, _, test = run(lambda number: f"C{min(number, 29)}")
    assert test.column("label").tolist() == np.minimum(test.column("source"), 29).tolist()
    assert not test.info.model_labelled
    assert "from l.csv.\nThe model agrees with 75%" in text
    with pytest.raises(InputError, match="count from 1"):
        run(lambda number: number + 1)
    with pytest.raises(InputError, match="'roses'"):
        run(lambda _: "roses")
    unnamed = ImageInfo("toy", ["0", "1"], INFO.shape, preprocessing=STEPS)
    with pytest.raises(InputError, match=r"near chance.*in order: bad, ok"):
        run(lambda number: ["ok", "bad"][number % 2], info=unnamed, named=False)


def test_unreadable_photos_stop_it_unless_they_are_past_the_limit(tmp_path):
    photos(tmp_path / "in")
    last = split_photos(np.zeros(40, bool), settings(), 0).test[-1]
    write(tmp_path / f"in/{last:02}.png", b"not a photo")
    source = read_photos(tmp_path / "in", None)
    with pytest.raises(InputError, match=f"{last:02}.png: empty, damaged"):
        prepared(source, tmp_path)
    assert "39 of 40 photos" in prepared(source, tmp_path, test_limit=39)[0]


def test_large_photos_stream(tmp_path):
    photo = toy(1, (400, 400, 3))[0][0]
    source = Source([], [Part(False, [""] * 80, lambda: (("photo", photo + shift) for shift in range(80)))])
    tracemalloc.start()
    _, _, test = prepared(source, tmp_path, calibration=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, *(group["file"].nbytes for group in test.groups())) < 30 * photo.nbytes


def test_copies_stay_in_one_split_and_every_attacked_one_has_its_photo(tmp_path):
    images = photos(tmp_path / "one", 12)
    for number in range(60):
        write(tmp_path / f"in/{number:02}.png", png(images[number % 12]))
    text, _, test = prepared(read_photos(tmp_path / "in", None), tmp_path, calibration=20)
    assert "48 images are copies or near copies of others" in text
    assert "20 calibration, 20 fit, 20 evaluation" in text
    rows = test.read().to_pylist()
    assert len({(row["source"] % 12, row["side"]) for row in rows}) == 12
    for row in rows:
        assert row["label"] == row["source"] % 12
        if row["side"] == "calibration":
            assert row["file"] is None
        else:
            np.testing.assert_array_equal(Image.open(io.BytesIO(row["file"])), images[row["label"]])


@pytest.mark.parametrize(
    ("text", "absent"),
    [
        (
            "file,label\ngone.jpg,5\n1.jpg,2\n2.jpg,1\nlost,1\n",
            "2 rows of labels.csv name no photo: gone.jpg, lost",
        ),
        ("id,label\n0,5\n1,2\n2,1\n", "1 rows of labels.csv name no photo: 0"),
        ("Photos of 2024,\nfoto,clase\n1.jpg,2\n,\n2.jpg,1\n", None),
    ],
)
def test_rows_without_a_photo_are_named(tmp_path, text, absent):
    assert labelled(tmp_path, text) == ["2", "1"]
    notes = read_photos(tmp_path, tmp_path / "labels.csv").notes
    assert notes == ((f"warning: {absent}.",) if absent else ())


def in_folders(root, name_of):
    for number, pixels in enumerate(photos(root / "flat", 40)):
        write(root / "in" / name_of(number) / f"{number:02}.png", png(pixels))
    return read_photos(root / "in", None)


@pytest.mark.parametrize(
    ("name_of", "stand_in"),
    [
        (str, False),
        (lambda number: f"{number:03}", False),
        (lambda number: str(100 + number % 3), True),
        (lambda number: f"{2023 + number % 2}/{number % 3}", True),
    ],
    ids=["classes", "padded classes", "batches", "years and months"],
)
def test_numbered_folders_are_classes_only_if_the_model_agrees(tmp_path, name_of, stand_in):
    text, _, test = prepared(in_folders(tmp_path, name_of), tmp_path)
    assert test.info.model_labelled == ("answers stand in" in text) == stand_in
    np.testing.assert_array_equal(test.column("label"), test.pixels(test.read())[:, 0, 0, 0])


def test_numbered_folders_that_the_model_learnt_in_text_order_are_refused(tmp_path):
    as_torchvision_sorts = sorted(map(str, range(40)))
    with pytest.raises(InputError, match=r"may be class numbers.* sorted as text \(0, 1, 10, 11 .* 100%"):
        prepared(in_folders(tmp_path, as_torchvision_sorts.__getitem__), tmp_path)
