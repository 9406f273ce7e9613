import html
import re

import pytest

from bater.report import wording
from bater.report.page import render_page
from tests.report.runs import make_results

FIGURES = ("overview", "scores", "roc", "gallery", "layers", "training")


def page_of(results):
    return render_page(results, dict.fromkeys(FIGURES, b"png"))


def text_of(page, element):
    inner = re.search(rf'<(\w+)[^>]* id="{element}"[^>]*>(.*?)</\1>', page, re.DOTALL)[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", inner)).split())


def with_interval(figures, key, form=".1%"):
    return "{} ({} to {})".format(*(format(figures[key + end], form) for end in ("", "_low", "_high")))


def test_the_answer_matches_the_metrics(results):
    page, metrics = page_of(results), results.metrics
    assert with_interval(metrics["model"], "accuracy") in text_of(page, "accuracy")
    alarms = text_of(page, "false-alarms")
    assert with_interval(metrics["clean"], "fpr") in alarms
    assert f"{round(metrics['clean']['fpr'] * 140)} of 140" in alarms
    assert "target is 5%, set on 99" in alarms
    for name, successes in {"pgd": 120, "cw": 30}.items():
        card, figures = text_of(page, f"attack-{name}"), metrics["detect"][name]
        assert (
            f"caught {with_interval(figures, 'flagged')} {round(figures['flagged'] * successes)} of" in card
        )
        assert f"AUC {with_interval(figures, 'auc', '.3f')}" in card
        assert f"Success rate {with_interval(figures, 'attack_success')}" in card
        assert f"{successes} of 135 tried Largest L∞ 8/255 Median L2 0.5" in card
        assert with_interval(figures, "tpr_at_5") in text_of(page, "deployed")
    assert "did not know the detector" in text_of(page, "limits")
    assert page.index('id="limits"') < page.index("<img")


def test_the_tables_match_their_sources(results):
    page = page_of(results)
    for row in results.single_attack.to_dict("records"):
        assert with_interval(row, "auc", ".3f") in text_of(page, "single-attack")
    assert text_of(page, "layers").endswith("relu<1> 1,600 0.875 yes logits 3 0.625 no")


def test_few_or_no_successes_get_a_caution(tmp_path):
    page = page_of(make_results(tmp_path, {"enough": 100, "few": 99, "failed": 0}))
    assert "succeeded" not in text_of(page, "attack-enough")
    assert "Only 99 succeeded" in text_of(page, "attack-few")
    assert "caught n/a AUC n/a" in text_of(page, "attack-failed")
    assert "No attack succeeded" in text_of(page, "attack-failed")
    assert not re.search(r"\b(nan|None)\b", page)


def test_names_stay_text_and_nothing_is_loaded(tmp_path):
    classes = ["<script>alert(1)</script>", "<script src='//a.test'>"]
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
