from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from bater.core.tables import StoredTable, matrix_column, write_table
from bater.report.layers import heaviest_feature, layers_figure, shown_layers
from bater.runtime.alarms import Column
from tests.report.runs import LAYER, alarm, with_detector


def reading(results, folder, layers):
    """The run with a detector that reads these layers, and has no feature of any one of them."""
    columns = [Column("/dknn", "dknn")]
    return with_detector(
        results, folder / "f.parquet", columns, {"dknn": [*layers]}, dknn=alarm({"/dknn": 1})
    )


@pytest.mark.parametrize(
    ("read", "shown"), [("abcdefghijk", "acegik"), ("kd", "dkaegj"), ("xy", "acegik"), ("bcdefg", "bcdefg")]
)
def test_stored_layers_that_the_detector_reads_come_first(results, tmp_path, read, shown):
    columns = {f"{layer}/quantiles": matrix_column(np.zeros((1, 2))) for layer in "abcdefghijk"}
    write_table(tmp_path / "t.parquet", [pa.table({**columns, "x/moments": [0]})], {})
    results = replace(reading(results, tmp_path, read), references=StoredTable(tmp_path / "t.parquet"))
    assert "".join(shown_layers(results)) == shown


@pytest.mark.parametrize(
    ("alarms", "heaviest"),
    [
        ({"one": alarm({"a/x": 5, "a/y": -1, "b/z": 9})}, "a/y"),
        ({"one": alarm({"a/x": 5}), "two": alarm({"a/y": -1, "b/z": 9}, scale=50)}, "a/x"),
    ],
)
def test_a_features_weight_is_judged_by_its_spread_and_its_alarms_scale(results, tmp_path, alarms, heaviest):
    values = {"a/x": [0, 1], "a/y": [0, 100], "a/unread": [0, 9999], "b/z": [0, 1000]}
    columns = [Column(name, "signal", name[0]) for name in values]
    run = with_detector(results, tmp_path / "f.parquet", columns, {"signal": ["a", "b"]}, values, **alarms)
    assert heaviest_feature(run, "a").name == heaviest


@pytest.mark.parametrize(("sampled", "text"), [([LAYER], "has no feature"), ([], "does not\nread")])
def test_a_layer_without_a_feature_of_its_own_keeps_its_histogram(results, tmp_path, sampled, text):
    values, _, feature = layers_figure(reading(results, tmp_path, sampled)).axes
    assert len(values.lines) == 3
    assert text in feature.texts[0].get_text()
