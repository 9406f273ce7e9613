import re
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.text import Text

from bater.data.store import ImageTable, write_images
from bater.report.console import console_text
from bater.report.evasion import evasion_figure
from bater.report.gallery import gallery_figure, strips
from bater.report.overview import overview_figure
from bater.report.page import render_page
from bater.report.style import house_style, shortened_classes
from bater.report.verdict import verdict
from bater.report.write import write_report
from tests.report.runs import served_results
from tests.report.test_page import text_of

pytestmark = pytest.mark.filterwarnings("error")
NEEDS_LABELS = r"(?i)\bwrong|\btrue\b|\bcorrect|misclassified|mistake|accuracy(?! was not)|^right$"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return served_results(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def written(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    write_report(served, folder / "figures", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def page(written):
    return re.sub(r'src="[^"]*"', "", (written / "private.html").read_text("utf-8"))


@pytest.fixture(scope="module")
def drawn(served):
    with house_style():
        figures = [draw(served) for draw in (overview_figure, gallery_figure, evasion_figure)]
    return [text for figure in figures for text in figure.findobj(Text) if text.get_text()]


def test_the_models_answers_are_not_passed_off_as_labels(served, page, drawn):
    console = console_text(served, Path("report.html"))
    assert served.metrics["model"]["accuracy"] == 1
    assert "own answers" in text_of(page, "model-labelled")
    assert "own answers" in console.splitlines()[0]
    for text in (re.sub("<[^>]+>", " ", page), console, *(text.get_text() for text in drawn)):
        assert re.findall(NEEDS_LABELS, text) == []


def test_real_labels_keep_their_accuracy(served, tmp_path):
    clean = served.images["clean"]
    write_images(tmp_path / "clean.parquet", clean.groups(), replace(clean.info, model_labelled=False))
    labelled = replace(served, images={**served.images, "clean": ImageTable(tmp_path / "clean.parquet")})
    page = render_page(labelled, {})
    assert "own answers" not in page
    assert "with accuracy 100%" in text_of(page, "accuracy")
    assert console_text(labelled, Path("report.html")).startswith("accuracy: 100%")


def test_the_page_gives_the_preprocessing_and_the_second_network(page):
    said = text_of(page, "preprocessing")
    assert "resize the short side to 256 (bicubic), crop the centre 224 x 224" in said
    assert "Second network: timm/mobilenetv3_small_100." in text_of(page, "signals")
    assert "original photos, scaled down if longer than served.max_side, and saved in 8 bits" in said
    assert "stored images" not in page


def test_the_page_to_pass_on_names_neither_the_data_nor_the_networks(served, written, page):
    public = re.sub(r'src="[^"]*"', "", (written / "report.html").read_text("utf-8"))
    assert text_of(public, "answer") == text_of(page, "answer")
    for secret in (
        "resnet18",
        "mobilenetv3",
        "bicubic",
        "Data: photos",
        "report: photos",
        "terrier",
        "relu&lt;1",
    ):
        assert secret in page
        assert secret not in public


def test_what_has_no_data_is_left_out(written, page):
    figures = {path.stem for path in written.glob("*/*.png")}
    assert figures == {"overview", "scores", "roc", "gallery", "evasion", "evading"}
    assert re.findall("Inside the network|reference images|training|weakest spots", page) == []
    assert "too few images" in text_of(page, "sparse-classes")


def test_only_the_classes_in_the_figures_are_listed(served, page, drawn):
    listed = re.findall("<bdi>(.*?)</bdi>", page)
    assert len(listed) < 70
    for row in strips(served)[0].examples.itertuples():
        assert served.classes[row.predicted] in listed
        assert any(served.classes[row.predicted][:5] in text.get_text() for text in drawn)
    assert min(text.get_fontsize() for text in drawn) >= 7


def test_shortened_names_stay_distinct():
    long = "a very long name of a dog, "
    names = ["tench, Tinca tinca", "great white shark, white shark", "crane", "crane", "猫", long + "hound"]
    assert shortened_classes(names) == [
        *("tench, Tinca tinca", "great white shark", "crane #2", "crane #3", "#4", "a very long n…f a dog"),
    ]


def test_corruptions_have_readable_names(page):
    assert text_of(page, "harmless-jpeg_60").startswith("JPEG at quality 60 35.0%")
    assert text_of(page, "harmless-mild_noise").startswith("mild noise 7.0%")
    assert "Worst mild corruption: JPEG at quality 60, 35.0%" in text_of(page, "honest")


@pytest.mark.parametrize("run", ["served", "results", "full"])
def test_the_console_ends_with_the_verdict(request, run):
    results = request.getfixturevalue(run)
    judged, lines = verdict(results.metrics, 0.05), console_text(results, Path("page.html")).splitlines()
    assert lines[-4].endswith("open page.html")
    assert "private.html" in lines[-3]
    assert lines[-1].endswith(f"{judged.answer} {judged.attackers} {judged.advice}".strip())
