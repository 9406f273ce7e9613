import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bater.core.errors import InputError
from bater.data.readers.huggingface import parquet_pictures
from bater.data.readers.layouts import read_path
from tests.data.readers.builders import NAMES, contents, expected, png, toy, write_parquet

IMAGES, LABELS = toy()


@pytest.mark.parametrize(
    "pattern", ["{}-0000{}-of-00002.parquet", "data/{}-{}.PARQUET", "default/{}/000{}.parquet"]
)
def test_shards_are_joined_and_declared_names_keep_their_order(tmp_path, pattern):
    names = ["zebra", "猫", "ant"]
    root = tmp_path / "test"  # words above the root name no split
    for seed, shard in enumerate([("train", 0), ("train", 1), ("validation", 0)]):
        write_parquet(root / pattern.format(*shard), *toy(seed=seed), names, ("img", "fine_label"))
    source = read_path(root)
    assert source.classes == names
    assert contents(source) == [
        row for seed in range(3) for row in expected(*toy(seed=seed), names, seed == 2)
    ]


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([10, 2, 1], ["1", "2", "10"]),
        ([2.0, 1.0, 0.0], ["0", "1", "2"]),
        (NAMES[::-1], NAMES),
        (["1", "01", "001"], ["001", "01", "1"]),
    ],
)
def test_undeclared_labels_name_themselves(tmp_path, values, classes):
    pq.write_table(pa.table({"png": list(map(png, IMAGES[:3])), "Label": values}), tmp_path / "all.parquet")
    source = read_path(tmp_path / "all.parquet")
    assert source.classes == classes
    assert contents(source) == expected(IMAGES[:3], [2, 1, 0], classes)


@pytest.mark.parametrize("label", [-1, 3, None, 0.5])
def test_a_label_that_is_no_class_names_its_row(tmp_path, label):
    write_parquet(tmp_path / "all.parquet", IMAGES[:3], [0, 1, label])
    with pytest.raises(InputError, match=f"all.parquet#2: label is {label}"):
        read_path(tmp_path)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"image": [b""], "kind": [0]}, "no label column. It has image, kind"),
        ({"image": ["a.png"], "label": [0]}, "no image bytes in 'image', and paths .* not followed"),
        ({"file_name": ["a.png"], "label": [0]}, "no image bytes in 'file_name'"),
        ({"image": [{"path": "a.png"}], "label": [0]}, "no image bytes in 'image'"),
        (
            {"image": [{"bytes": None, "path": "a.png"}], "label": [0]},
            "#0 holds the path a.png and no image bytes",
        ),
        ({"image": [[[0, 255]]], "label": [0]}, "holds list.* not the bytes of image files"),
        ({"left": [b""], "right": [b""], "label": [0]}, "one column of encoded images"),
    ],
)
def test_missing_columns_are_named(tmp_path, columns, cause):
    pq.write_table(pa.table(columns), tmp_path / "all.parquet")
    with pytest.raises(InputError, match=cause):
        read_path(tmp_path)


def test_a_row_without_bytes_says_so_and_its_path_is_not_followed(tmp_path):
    (tmp_path / "a.png").write_bytes(png(IMAGES[0]))
    cells = [{"bytes": None, "path": str(tmp_path / "a.png")}, None, {"bytes": b"x", "path": None}]
    pq.write_table(pa.table({"image": cells}), tmp_path / "all.parquet")
    path, nothing, content = parquet_pictures(tmp_path / "all.parquet")
    assert "a.png and no image bytes" in str(path)
    assert (str(nothing), content) == ("holds no image", b"x")


@pytest.mark.parametrize("twice", ["label", "image"])
def test_two_columns_of_one_name_are_named(tmp_path, twice):
    columns = {"image": [b"x"], "label": [0]}
    pq.write_table(pa.table([*columns.values(), columns[twice]], [*columns, twice]), tmp_path / "all.parquet")
    with pytest.raises(InputError, match=f"2 columns called '{twice}'"):
        read_path(tmp_path)


@pytest.mark.parametrize("damage", ["end", "images", "labels", "description", "link"])
def test_a_damaged_file_is_named(tmp_path, damage):
    path = tmp_path / "all.parquet"
    write_parquet(path, IMAGES, LABELS)
    if damage == "description":
        pq.write_table(pq.read_table(path).replace_schema_metadata({"huggingface": "{"}), path)
    elif damage == "link":
        path.unlink()
        path.symlink_to(tmp_path / "gone")
    else:
        content = bytearray(path.read_bytes())
        labels_start = pq.read_metadata(path).row_group(0).column(2).data_page_offset
        start = {"end": len(content) - 8, "images": 4, "labels": labels_start}[damage]
        content[start : start + 8] = b"\xff" * 8
        path.write_bytes(content)
    with pytest.raises(InputError, match=r"all\.parquet (is|has)"):
        contents(read_path(tmp_path))
