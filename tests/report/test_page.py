import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bater.report import wording
from bater.report.console import console_text
from bater.report.defences import defence_lines
from bater.report.page import render_page
from tests.report.runs import make_results

FIGURES = ("overview", "scores", "roc", "gallery", "layers", "training")


def page_of(results):
    return render_page(results, dict.fromkeys(FIGURES, b"png"), private=True)


def text_of(page, element):
    inner = re.search(rf'<(\w+)[^>]* id="{element}"[^>]*>(.*?)</\1>', page, re.DOTALL)[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", inner)).split())


def with_interval(measured, key, form=".1%"):
    return "{} ({} to {})".format(*(format(measured[key + end], form) for end in ("", "_low", "_high")))


def test_the_answer_matches_the_metrics(results):
    page, metrics = page_of(results), results.metrics
    assert with_interval(metrics["model"], "accuracy") in text_of(page, "accuracy")
    assert wording.with_interval(metrics["clean"], "fpr") in text_of(page, "false-alarms")
    assert f"{round(metrics['clean']['fpr'] * 140)} of 140" in text_of(page, "target")
    assert "target is 5%, set on 99" in text_of(page, "target")
    for name, successes in {"pgd": 120, "cw": 30}.items():
        measured = metrics["detect"][name]
        assert f"{with_interval(measured, 'flagged')} of {successes}" in text_of(page, f"attack-{name}")
        strength = f"{with_interval(measured, 'attack_success')} {successes} of 135 tried 8/255 0.5"
        assert strength in text_of(page, "strength")
        assert with_interval(measured, "auc", ".3f") in text_of(page, "deployed")
        assert with_interval(measured, "tpr_at_5") in text_of(page, "deployed")
    assert "did not know the detector" in text_of(page, "limits")
    assert page.index('id="limits"') < page.index("<img")


def test_bater_stands_beside_the_saved_detector_where_it_was_fitted(results, full):
    saved, clean = full.metrics["detect"]["cw"], full.metrics["clean"]
    own = full.metrics["bater"]["detect"]["cw"]
    cells = [
        f"{with_interval(row, 'auc', '.3f')} {with_interval(row, 'flagged')} "
        + wording.with_interval(alarms, "fpr")
        for row, alarms in ((saved, clean), (own, own))
    ]
    assert text_of(render_page(full, {}), "bater").endswith(f"C&W {' '.join(cells)}")
    line = f"AUC {saved['auc']:.3f}; BATer: 40.0%, AUC 0.750\n"
    assert line in console_text(full, Path("report.html"))
    assert 'id="bater"' not in page_of(results)
    assert "BATer" not in console_text(results, Path("report.html"))


def test_the_tables_match_their_sources(results):
    page = page_of(results)
    for row in results.single_attack.to_dict("records"):
        assert with_interval(row, "auc", ".3f") in text_of(page, "single-attack")
    assert text_of(page, "layers").endswith("relu<1> 1,600 0.875 yes logits 3 0.625 no")


def test_few_or_no_successes_get_a_caution(tmp_path):
    page = page_of(make_results(tmp_path, {"enough": 100, "few": 99, "failed": 0}))
    assert text_of(page, "attack-enough").endswith("of 100")
    assert text_of(page, "attack-few").endswith("of 99 few")
    assert text_of(page, "attack-failed") == "FAILED n/a none succeeded"
    assert not re.search(r"\b(nan|None)\b", page)


def test_what_was_not_run_is_said_or_left_out(results):
    page = page_of(results)
    assert "Not measured" in text_of(page, "informed")
    assert "not measured" in text_of(page, "evasion")
    assert "-S 'experiments.detectors=[bater,kd," in text_of(page, "no-comparison")
    assert not re.search('id="(comparison|networks|passes|noise-scales|evasion-eps|weakest)"', page)


def test_evasion_and_benign_corruptions_match_the_metrics(full):
    page, adaptive = page_of(full), full.metrics["adaptive"]
    assert text_of(page, "answer").startswith("Not as a defence: ")
    for element in ("informed", "limits", "evasion"):
        assert with_interval(adaptive, "evasion") in text_of(page, element)
    assert f"selective {with_interval(adaptive['selective'], 'evasion')}" in text_of(page, "adaptive")
    assert f"{adaptive['late']:.1%} of the images" in text_of(page, "late")
    for name, element in {"noise": "noise", "blur": "honest", "jpeg": "harmless-jpeg"}.items():
        assert with_interval(full.metrics["harmless"][name], "fpr") in text_of(page, element)


def test_the_experiments_match_their_frames(full):
    page, rows = page_of(full), full.experiments["detectors"].query("detector == 'kd'")
    own = rows.query("fitted_on == 'all'").sort_values("auc")
    worst = f"{with_interval(own.iloc[0], 'auc', '.3f')} {wording.title(own['attack'].iloc[0])}"
    assert f"kd {own['auc'].mean():.3f} {worst}" in text_of(page, "comparison")
    cells = [with_interval(row, "auc", ".3f") for row in rows.query("fitted_on == 'cw'").to_dict("records")]
    assert text_of(page, "transfer-kd").endswith(f"C&W {' '.join(cells)}")
    row = full.experiments["networks"].query("network == 'twin' and label == -1").iloc[0]
    assert f"deterministic baseline 90.0% {with_interval(row, 'auc', '.3f')}" in text_of(page, "networks")
    assert f"8 {with_interval(full.experiments['passes'].iloc[0], 'auc', '.3f')}" in text_of(page, "passes")
    assert "Of 4 cases, the intervals bear that out in 2, refute it in 1, and leave 1" in text_of(
        page, "proposition"
    )
    assert re.fullmatch(r"L∞ 25.5/255 10.0% \(.*\) of 40", text_of(page, "eps-1"))
    assert re.fullmatch(r"L∞ 51/255 75.0% \(.*\) of 40 still rising", text_of(page, "eps-2"))


def test_each_defence_has_its_row_and_the_attacker_is_stated(full):
    page, hard = page_of(full), full.experiments["defences"].query("defence == 'hard'")
    shares = [with_interval(hard.iloc[0], key) for key in ("clean_accuracy", "fpr", "evasion")]
    assert text_of(page, "defences").endswith(f"hard {' '.join(shares)} 45 2.5")
    assert "hard. <i>hard</i>" in text_of(page, "defence-names")
    for fact in ("knows the defence", "40 images, within L∞ 51/255", "8 gradient steps", "L2 budget of 2, 4"):
        assert fact in text_of(page, "defence-attacker")
    worst = hard.query("attack == 'pgd_plus' and eps == 4").iloc[0]
    assert f"hard PGD+ 4 {with_interval(worst, 'accuracy')} 5 0.250 0.125" in text_of(
        page, "defences-in-full"
    )


def test_a_defence_near_chance_is_pointed_out(full):
    rows, chance = full.experiments["defences"], 1 / len(full.classes)
    rows = rows.assign(clean_accuracy=np.where(rows["defence"] == "hard", chance + 0.01, 0.9))
    collapsed = replace(full, experiments={"defences": rows})
    assert text_of(page_of(collapsed), "near-chance").startswith("Near chance: hard.")
    warned = [line for line in defence_lines(collapsed) if "near chance" in line]
    assert [line.split(":")[0] for line in warned] == ["defence hard"]


def test_unseen_attacks_are_marked_and_gaps_are_not_numbers(crowded):
    page = page_of(crowded)
    assert "unseen" in text_of(page, "attack-references")
    assert "unseen" not in text_of(page, "attack-pgd")
    assert "5 of 12 attacks" in text_of(page, "comparison")
    assert not re.search(r"\b(nan|None)\b|<u>|<b>W", page)


def test_layers_without_a_ranking_and_long_or_empty_lists_of_them(results):
    single = results.single_attack.assign(layers=[np.array([f"conv{i}" for i in range(40)]), np.array([])])
    page = page_of(replace(results, single_attack=single, layers=results.layers.assign(auc=np.nan)))
    assert re.search("40 layers C&W .* no single layer", text_of(page, "single-attack"))
    assert text_of(page, "layers") == "Layer Values Used logits 3 no relu<1> 1,600 yes"


def test_names_stay_text_and_nothing_is_loaded(tmp_path):
    classes = ["<script>alert(1)</script>", "<script src='//a.test/a.js'>"]
    page = page_of(make_results(tmp_path, classes=classes))
    assert not re.search("<script|<link|<i>|<1>|href=|url\\(", page)
    assert all(name in text_of(page, "class-names") for name in classes)
    assert re.findall('src="([^"]*)"', page) == ["data:image/png;base64,cG5n"] * len(FIGURES)


@pytest.mark.parametrize(
    ("form", "value", "text"),
    [
        (wording.percent, 1.0, "100%"),
        (wording.percent, 0.9999, ">99.9%"),
        (wording.percent, 0.0001, "<0.1%"),
        (wording.percent, None, "n/a"),
        (wording.auc, 0.999999, ">0.999"),
        (wording.auc, float("nan"), "n/a"),
        (wording.target, 0.001, "0.1%"),
        (wording.in_255ths, 0.298039, "76/255"),
        (wording.in_255ths, 0.3, "76.5/255"),
        (wording.in_255ths, 0.0, "0/255"),
        (wording.in_255ths, 10 / 255, "10/255"),
        (wording.number, 1234.5, "1230"),
    ],
)
def test_wording(form, value, text):
    assert form(value) == text
