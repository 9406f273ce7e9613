import numpy as np
import pandas as pd
import pytest

from bater.report.examples import spread, typical_source
from bater.report.gallery import gallery_figure, strips
from bater.report.pictures import read_pictures, stretched_change
from tests.report.runs import make_results


@pytest.mark.parametrize(
    ("count", "expected"), [(0, []), (3, [0, 1, 2]), (5, [0, 1, 3, 4]), (80, [10, 30, 50, 70])]
)
def test_spread_takes_the_middle_of_each_equal_part(count, expected):
    rows = pd.DataFrame({"source": range(count), "score": np.random.default_rng(0).permutation(count)})
    assert spread(rows, 4)["score"].tolist() == expected


def test_tied_scores_are_chosen_whatever_the_order_of_the_rows():
    rows = pd.DataFrame({"source": range(20), "score": 1.0})
    assert spread(rows, 4).equals(spread(rows[::-1], 4))


def test_each_strip_holds_what_its_heading_says(results):
    groups = [
        *(
            f"set == '{name}' and adversarial and {verdict}flagged"
            for name in ("pgd", "cw")
            for verdict in ("", "~")
        ),
        "set == 'clean' and flagged",
    ]
    for strip, group in zip(strips(results), groups, strict=True):
        rows = results.scores.query(group)
        assert f": {len(rows)} of" in strip.heading
        assert strip.examples.equals(spread(rows, 4))


def test_empty_groups_say_none(tmp_path):
    headings = [strip.heading for strip in strips(make_results(tmp_path, {"new": 0}))]
    assert headings[:2] == [
        f"NEW {verdict}: none, as no attack succeeded" for verdict in ("caught", "missed")
    ]


def test_an_example_shows_its_own_pixels_classes_and_p_value(results):
    row = strips(results)[0].examples.iloc[0]
    source, copy = (
        results.images[name].with_sources([row.source])[row.source][0] for name in ("clean", "pgd")
    )
    axes = gallery_figure(results).axes[0]
    drawn = [image.get_array()[..., 0].tolist() for image in axes.images[:3]]
    assert drawn == [source.tolist(), ((copy > source) * 255).tolist(), copy.tolist()]
    assert [text.get_text() for text in axes.texts[2:4]] == [
        f"{results.classes[row.label]} → {results.classes[row.predicted]}",
        f"p = {row.p_value:.3g}, L∞ 8/255",
    ]


def test_float_tables_give_the_same_pictures(tmp_path):
    runs = [make_results(tmp_path / kind, shape=(3, 4, 5), dtype=kind) for kind in ("uint8", "float32")]
    whole, fractional = (read_pictures(run.images["pgd"], [3])[3] for run in runs)
    assert whole.shape == (4, 5, 3)
    assert fractional == pytest.approx(whole)
    assert (stretched_change(whole, whole) == 0.5).all()


def test_the_overview_shows_the_median_image_that_every_attack_fooled(results):
    passed = results.scores.query("set == 'clean' and ~flagged")["source"]
    scores = results.scores.query("adversarial").pivot_table("score", "source", "set").dropna()
    lowest = scores[scores.index.isin(passed)].min(axis=1).sort_values()
    assert typical_source(results.scores) == lowest.index[len(lowest) // 2]
