import numpy as np
import pyarrow as pa
import pytest

from bater.core import tables
from bater.core.errors import InputError
from bater.data import store
from bater.data.store import ImageInfo, ImageTable, pixel_column, write_images

COUNT = 50
SOURCES = np.arange(COUNT) * 3


@pytest.fixture(params=["uint8", "float32"])
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MOST_ROWS_IN_GROUP", 8)
    # Not contiguous, as prepare_image returns them.
    images = (
        np.random.default_rng(0).uniform(0, 255, (COUNT, 4, 5, 3)).astype(request.param).transpose(0, 3, 1, 2)
    )
    info = ImageInfo("toy", ["=cat", "猫"], (3, 4, 5), request.param)
    pieces = np.array_split(np.arange(COUNT), 4)
    rows = (pa.table({"source": SOURCES[piece], "pixels": pixel_column(images[piece])}) for piece in pieces)
    write_images(tmp_path / "images.parquet", rows, info)
    return ImageTable(tmp_path / "images.parquet"), images, info


def test_what_was_written_is_read(stored):
    table, images, info = stored
    assert (table.info, len(table)) == (info, COUNT)
    np.testing.assert_array_equal(table.column("source"), SOURCES)
    pixels = table.pixels(table.read())
    np.testing.assert_array_equal(pixels, images, strict=True)
    assert pixels.flags.writeable
    assert table.pixels(table.read().slice(0, 0)).shape == (0, 3, 4, 5)


@pytest.mark.parametrize("rows", [None, [], [0, 7, 8, 30, 31, 32, 33, 49]])
def test_batches_keep_the_order_and_the_chosen_rows(stored, rows):
    table, images, _ = stored
    keep = None if rows is None else np.isin(np.arange(COUNT), rows)
    wanted = images if rows is None else images[rows]
    found = [table.pixels(batch).tolist() for batch in table.batches(7, keep)]
    assert found == [wanted[start : start + 7].tolist() for start in range(0, len(wanted), 7)]


def test_images_are_found_by_source(stored):
    table, images, _ = stored
    found = {source: pixels.tolist() for source, pixels in table.with_sources([147, 3, 4]).items()}
    assert found == {3: images[1].tolist(), 147: images[49].tolist()}
    assert table.with_sources([]) == {}


@pytest.mark.parametrize("room", [1, 1200, 1 << 20])
def test_shuffling_is_seeded_and_gives_every_row_once(stored, monkeypatch, room):
    table, images, _ = stored
    monkeypatch.setattr(store, "SHUFFLE_BYTES", room)
    first, again, other = (list(table.shuffled(7, np.random.default_rng(seed))) for seed in (0, 0, 1))
    assert first == again != other
    assert [len(batch) for batch in first] == [7] * 7 + [1]
    rows = pa.concat_tables(first)
    order = rows["source"].to_numpy() // 3
    assert sorted(order) == list(range(COUNT)) != order.tolist()
    np.testing.assert_array_equal(table.pixels(rows), images[order])


def test_another_kind_of_table_is_refused(tmp_path):
    tables.write_table(tmp_path / "other.parquet", [pa.table({"source": [1]})], {"layers": []})
    with pytest.raises(InputError, match=r"other\.parquet is not a table of images"):
        ImageTable(tmp_path / "other.parquet")
