import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from bater.core import storage
from bater.core.errors import InputError
from bater.core.seeds import step_seed
from bater.core.storage import parse_versioned, replacing, versioned, write_json
from bater.core.tables import StoredTable, column_matrix, matrix_column, rebatch, write_table
from bater.models.devices import resolve_device, seeded
from bater.models.tensors import read_tensors, write_tensors


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, kind, text, fail=False):
    with replacing(path) as partial:
        if kind == "folder":
            partial.mkdir()
        (partial / text if kind == "folder" else partial).write_text(text)
        if fail:
            raise KeyboardInterrupt


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_failure_halfway_leaves_nothing_new_and_keeps_the_old(kind, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", kind, "first", fail=True)
    assert list(tmp_path.iterdir()) == []
    write(tmp_path / "out", kind, "old")
    old = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", kind, "new", fail=True)
    assert contents(tmp_path) == old


@pytest.mark.parametrize(("kind", "name"), [("file", "out"), ("folder", "out/new")])
def test_a_write_replaces_the_old_whole_and_clears_what_a_killed_one_left(kind, name, tmp_path):
    write(tmp_path / "out", kind, "old")
    write(tmp_path / ".out.0123abcd.partial/new", kind, "stale")
    write(tmp_path / "out", kind, "new")
    assert contents(tmp_path) == {name: b"new"}


def test_the_old_folder_comes_back_if_the_last_rename_fails(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("disk full")

    write(tmp_path / "out", "folder", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match="disk full"):
        write(tmp_path / "out", "folder", "new")
    assert contents(tmp_path) == {"out/old": b"old"}


def test_a_table_that_fails_halfway_is_never_visible(tmp_path):
    path = tmp_path / "table.parquet"
    write_table(path, [pa.table({"x": [1]})], {})
    old = contents(tmp_path)

    def pieces():
        yield pa.table({"x": range(10_000)})
        assert path.read_bytes() == old[path.name]  # what a kill at this point would leave
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_table(path, pieces(), {})
    assert contents(tmp_path) == old


def test_json_refuses_nan(tmp_path):
    with pytest.raises(ValueError, match="JSON"):
        write_json(tmp_path / "metrics.json", {"auc": float("nan")})
    assert contents(tmp_path) == {}


FORMATS = {
    "json": (
        lambda path: write_json(path, versioned({"x": 1})),
        lambda path: parse_versioned(path.read_bytes(), path),
    ),
    "parquet": (lambda path: write_table(path, [pa.table({"x": [1]})], {}), StoredTable),
    "safetensors": (lambda path: write_tensors(path, {"x": torch.ones(9)}), read_tensors),
}


@pytest.mark.parametrize(("save", "load"), FORMATS.values(), ids=FORMATS)
def test_newer_and_truncated_files_are_refused_by_name(save, load, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(versioned, "__defaults__", (storage.FORMAT_VERSION + 1,))
        save(tmp_path / "later")
    with pytest.raises(InputError, match=r"later has the newer format.*Upgrade"):
        load(tmp_path / "later")
    save(path := tmp_path / "short")
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="short is"):
        load(path)


@pytest.mark.parametrize("content", [[], {}, {"format_version": "1"}, {"format_version": True}])
def test_json_without_a_version_is_refused(content):
    with pytest.raises(InputError, match="no format version"):
        parse_versioned(json.dumps(content), Path("file"))


def test_someone_elses_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "other")
    with pytest.raises(InputError, match="no format version"):
        StoredTable(tmp_path / "other")


@pytest.mark.parametrize("cuts", [[], [3, 3, 4500], [0, 10]])
def test_a_table_comes_back_whole_in_full_groups_and_pandas_reads_it(cuts, tmp_path):
    matrix = np.arange(15_000, dtype=np.float32).reshape(3, -1).T
    write_table(
        tmp_path / "t", (pa.table({"m": matrix_column(m)}) for m in np.split(matrix, cuts)), {"k": "é"}
    )
    table = StoredTable(tmp_path / "t")
    assert (len(table), table.columns, table.metadata) == (5000, ["m"], {"k": "é"})
    assert [len(group) for group in table.groups()] == [4096, 904]
    np.testing.assert_array_equal(column_matrix(table.read().slice(7)["m"]), matrix[7:], strict=True)
    np.testing.assert_array_equal(np.stack(pd.read_parquet(tmp_path / "t")["m"]), matrix, strict=True)


def test_an_empty_table_keeps_its_columns_and_no_table_at_all_is_an_error(tmp_path):
    write_table(tmp_path / "t", [pa.table({"m": matrix_column(np.empty((0, 3)))})], {})
    assert column_matrix(StoredTable(tmp_path / "t").read()["m"]).shape == (0, 3)
    with pytest.raises(ValueError, match="no table"):
        write_table(tmp_path / "t", [], {})


def test_rebatch_keeps_the_order():
    pieces = [pa.table({"x": part}) for part in np.split(np.arange(8), [1, 1, 7])]
    assert [piece["x"].to_pylist() for piece in rebatch(pieces, 3)] == [[0, 1, 2], [3, 4, 5], [6, 7]]


def test_tied_and_strided_tensors_come_back_and_outlive_their_file(tmp_path):
    weight = torch.arange(24.0).view(1, 2, 3, 4).to(memory_format=torch.channels_last)
    tensors = {"a": weight, "tied": weight, "count": torch.tensor(3)}
    write_tensors(path := tmp_path / "t", tensors)
    loaded = read_tensors(path)
    path.write_bytes(bytes(path.stat().st_size))
    torch.testing.assert_close(loaded, tensors, rtol=0, atol=0)


def test_a_seeded_step_has_its_own_draws_and_leaves_the_global_ones():
    before, draws = torch.get_rng_state(), []
    for seed, step in [(0, "a"), (0, "a"), (0, "b"), (1, "a")]:
        with seeded(seed, step):
            draws.append(torch.rand(()).item())
    assert draws[0] == draws[1]
    assert len(set(draws)) == 3
    assert torch.equal(torch.get_rng_state(), before)
    assert step_seed(0, "train") == 0xA27BC23D  # the same in every process


@pytest.mark.parametrize("name", ["gpu", "meta", "cuda:99", ""])
def test_a_device_that_is_unknown_or_absent_is_named(name):
    with pytest.raises(InputError, match=rf"device .*{name}"):
        resolve_device(name)
