from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bater.core.tables import StoredTable, matrix_column, write_frame, write_table
from bater.report.layers import heaviest_feature, layers_figure, shown_layers
from bater.runtime.alarms import LogisticHead, Regression
from tests.report.runs import LAYER


def reading(results, weights, sampled=()):
    changes = {
        "regression": Regression(rules=[LogisticHead(weights=weights, bias=0)]),
        "sampled_layers": [*sampled],
    }
    return replace(results, description=results.description.model_copy(update=changes))


@pytest.mark.parametrize(
    ("read", "shown"), [("abcdefghijk", "acegik"), ("kd", "dkaegj"), ("xy", "acegik"), ("bcdefg", "bcdefg")]
)
def test_stored_layers_that_the_detector_reads_come_first(results, tmp_path, read, shown):
    columns = {f"{layer}/quantiles": matrix_column(np.zeros((1, 2))) for layer in "abcdefghijk"}
    write_table(tmp_path / "t.parquet", [pa.table({**columns, "x/moments": [0]})], {})
    results = replace(reading(results, {"/dknn": 1}, read), references=StoredTable(tmp_path / "t.parquet"))
    assert "".join(shown_layers(results)) == shown


def test_a_features_weight_is_judged_by_its_spread(results, tmp_path):
    write_frame(tmp_path / "t.parquet", pd.DataFrame({"a/x": [0, 1], "a/y": [0, 100], "b/z": [0, 1000]}))
    results = replace(results, distances={"clean": StoredTable(tmp_path / "t.parquet")})
    assert heaviest_feature(reading(results, {"a/x": 5, "a/y": -1, "b/z": 9}), "a") == "a/y"


@pytest.mark.parametrize(("sampled", "text"), [([LAYER], "has no feature"), ([], "does not\nread")])
def test_a_layer_without_a_feature_of_its_own_keeps_its_histogram(results, sampled, text):
    values, _, feature = layers_figure(reading(results, {"/jtla@k=1": 1}, sampled)).axes
    assert len(values.lines) == 3
    assert text in feature.texts[0].get_text()
