from dataclasses import replace

import numpy as np
import pytest

from bater.report.aucs import aucs_by_detector, classes_figure, comparison_figure, weakest_classes
from bater.report.defences import defences_figure
from bater.report.evasion import evasion_figure
from bater.report.examples import some_attacks
from bater.report.gallery import evading_figure, evading_strips
from bater.report.overview import shown_copies
from bater.report.style import line_style
from bater.report.wording import short_title


def test_each_detector_is_drawn_on_its_own_row_with_its_interval(full):
    rows = full.experiments["detectors"].query("fitted_on == 'all' and attack == 'cw'")
    expected = {row["detector"]: row for row in rows.to_dict("records")}
    expected["bater (deployed)"] = full.metrics["detect"]["cw"]
    first, second = comparison_figure(full).axes
    drawn = [expected.pop(label.get_text()) for label in first.get_yticklabels()]
    assert not expected
    assert second.lines[-1].get_xdata().tolist() == [row["auc"] for row in drawn]
    intervals = [segment[:, 0].tolist() for segment in second.collections[0].get_segments()]
    assert intervals == [[row["auc_low"], row["auc_high"]] for row in drawn]


def test_the_deployed_detector_is_not_put_above_a_better_one(full):
    rows = full.experiments["detectors"]
    rows = rows.assign(auc=np.where(rows["detector"] == "kd", 1.0, 0.5))
    assert list(aucs_by_detector(replace(full, experiments={"detectors": rows}))) == [
        "kd",
        "bater (deployed)",
        "<u>lid</u>",
    ]


def test_a_missing_class_keeps_the_others_on_their_rows(full):
    rows = full.by_class.query("attack == 'pgd' and label != 0")
    axes = classes_figure(replace(full, by_class=rows)).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == full.classes
    np.testing.assert_array_equal(axes.lines[-1].get_xdata(), [np.nan, np.nan, rows["auc"].iloc[-1]])


def test_a_thousand_classes_are_ranked_and_the_surely_weak_ones_named(full):
    network = full.description.network.model_copy(update={"classes": list(map(str, range(1000)))})
    aucs = np.random.default_rng(0).permutation(np.linspace(0.6, 0.9, 1000))
    rows = full.by_class.iloc[[0] * 1000].assign(label=range(1000), auc=aucs, auc_high=aucs + 0.01)
    rows = rows.assign(auc_high=rows["auc_high"].where(aucs > 0.6, 1.0))
    many = replace(full, description=full.description.model_copy(update={"network": network}), by_class=rows)
    assert classes_figure(many).axes[0].patches[-1].get_data().values.tolist() == sorted(aucs, reverse=True)
    assert [row["label"] for row in weakest_classes(many)] == np.argsort(aucs)[1:6].tolist()


def test_the_evasion_curves_end_at_each_attacks_evasion(full):
    ends = {line.get_label(): line.get_ydata()[-1] for line in evasion_figure(full).axes[0].lines}
    assert ends == {
        "joint: 0% in 80 steps": 0,
        "selective: 75.0% in 80 steps": 0.75,
        "the first attacks together: 75.0%": 0.75,
    }


def test_the_evasion_axis_shrinks_to_show_a_small_rise(full):
    assert evasion_figure(full).axes[0].get_ylim()[1] > 1
    attempts = full.attempts
    one_evades = attempts["source"] == attempts.dropna(subset="step")["source"].iloc[0]
    rare = replace(full, attempts=attempts.assign(step=attempts["step"].where(one_evades)))
    axes = evasion_figure(rare).axes[0]
    assert 0 < max(line.get_ydata()[-1] for line in axes.lines) < axes.get_ylim()[1] < 0.25


def test_each_defences_curve_starts_at_its_clean_result(full):
    pgd, pgd_plus, selective, nll, *_ = defences_figure(full).axes
    assert [line.get_label() for line in pgd.lines] == ["plain", "hard"]
    assert pgd.lines[1].get_xydata().tolist() == [[0, 0.9], [2, 0.44], [4, 0.22]]
    assert pgd_plus.lines[1].get_ydata().tolist() == [0.9, 0.42, 0.2]
    assert selective.lines[1].get_ydata().tolist() == [0.88, 0.38, 0.16]
    assert nll.lines[1].get_ydata().tolist() == [50 / 45, 50 / 22, 50 / 11]


def test_evading_images_are_the_attacks_own_and_no_clean_mistakes(full):
    joint, selective = evading_strips(full)
    assert (joint.heading, selective.heading) == ("joint evaded: none of 40", "selective evaded: 30 of 40")
    assert selective.examples[["evaded", "source_correct"]].to_numpy().tolist() == [[True, True]] * 4
    source = selective.examples["source"].iloc[0]
    stored = full.adaptive_images["selective"].with_sources([source])[source][0]
    assert evading_figure(full).axes[0].images[2].get_array()[..., 0].tolist() == stored.tolist()
    mistakes = replace(full, attempts=full.attempts.assign(source_correct=False))
    assert evading_strips(mistakes)[1].examples.empty


@pytest.mark.parametrize(("fools", "shown"), [(True, "selective"), (False, "joint")])
def test_the_overview_shows_the_least_suspect_adaptive_attempt_that_fools(full, fools, shown):
    attempts = full.attempts.assign(score=np.where(full.attempts["attack"] == "selective", -1, 1))
    if not fools:
        attempts["predicted"] = attempts["predicted"].mask(
            attempts["attack"] == "selective", attempts["label"]
        )
    rows = shown_copies(replace(full, attempts=attempts))
    assert [row["set"] for row in rows] == ["clean", "pgd", "cw", shown]
    assert len({row["source"] for row in rows}) == 1


@pytest.mark.parametrize("most", [2, 3])
def test_a_figure_with_room_for_few_attacks_keeps_the_least_caught(crowded, most):
    caught = {name: row["flagged"] for name, row in crowded.metrics["detect"].items() if row["n_adversarial"]}
    shown = some_attacks(crowded, most)
    assert len(shown) == most
    assert min(map(caught.get, shown)) == min(caught.values())


def test_a_dozen_attacks_differ_in_colour_and_name(crowded):
    colours = {line_style(name, crowded.attacks)["color"] for name in crowded.counted}
    assert len(colours) == len(set(map(short_title, crowded.counted))) == 13
