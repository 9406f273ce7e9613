import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from bater.core.tables import StoredTable, matrix_column, write_table
from bater.report.layers import REFERENCES, Selection, class_selections, shown_class, value_histograms
from bater.report.scores import draw_scores, score_edges
from tests.report.runs import QUANTILES, make_results


def test_streamed_histograms_match_a_naive_computation(tmp_path, monkeypatch):
    monkeypatch.setattr("bater.core.tables._MOST_ROWS_IN_GROUP", 7)
    results = make_results(tmp_path)
    assert results.references.file.num_row_groups > 10
    clean = results.activations["clean"].read().to_pandas()
    rows = {REFERENCES: results.references.read().to_pandas().query("label == 1")}
    for name, table in results.activations.items():
        stored = table.read().to_pandas()
        counts = (clean["predicted"] == clean["label"]) & (stored["label"] != 1) | (name == "clean")
        rows[name] = stored[counts & (stored["side"] == "evaluation") & (stored["predicted"] == 1)]
    values = {name: np.stack(part[QUANTILES]) for name, part in rows.items()}

    selections = class_selections(results, 1)
    edges, counts = value_histograms(selections, QUANTILES)
    assert list(counts) == [REFERENCES, "clean", "pgd", "cw"]
    for name, expected in values.items():
        assert counts[name].tolist() == np.histogram(expected, edges)[0].tolist()
        assert counts[name].sum() == expected.size
        assert selections[name].mean(QUANTILES) == pytest.approx(expected.mean(0), abs=1e-5)


def test_dead_layers_broken_rows_and_empty_selections(tmp_path):
    values = np.array([[0, 0], [0, np.nan], [0, 0]], np.float32)
    write_table(tmp_path / "t.parquet", [pa.table({"a": matrix_column(values)})], {})
    table = StoredTable(tmp_path / "t.parquet")
    selections = {"all": Selection(table, np.ones(3, bool)), "none": Selection(table, np.zeros(3, bool))}
    _, counts = value_histograms(selections, "a")
    assert (counts["all"].sum(), counts["none"].sum()) == (4, 0)
    assert selections["none"].mean("a") is None


def test_the_shown_class_is_the_one_that_attacks_reach_most(results):
    reached = results.scores.query("adversarial")["predicted"].value_counts()
    assert reached[shown_class(results)] == reached.max()


@pytest.mark.parametrize("scores", [[-4, 0.25, 0.25, 0.26, 900], [0.25, 0.25], [1, 2], []])
def test_no_score_bar_mixes_the_two_verdicts(scores):
    scores = np.array(scores, np.float32)
    edges = score_edges(scores, 0.25)
    counts = np.histogram(scores, edges)[0]
    assert counts.sum() == len(scores)
    assert counts[edges[:-1] > 0.25].sum() == (scores > 0.25).sum()


def test_the_drawn_shares_beyond_the_threshold_are_the_metrics(results):
    axes = Figure().subplots()
    draw_scores(axes, results, results.attacks)
    bars = [patch.get_data() for patch in axes.patches]
    beyond = [bar.values[bar.edges[:-1] > results.calibration.threshold].sum() for bar in bars]
    caught = [measured["flagged"] for measured in results.metrics["detect"].values()]
    assert beyond == pytest.approx([results.metrics["clean"]["fpr"], *caught], abs=1e-6)
