from base64 import b64encode
from dataclasses import replace
from io import BytesIO

import matplotlib
import pytest
from matplotlib.figure import Figure
from PIL import Image

from bater.report.evasion import evasion_figure
from bater.report.overview import overview_png
from bater.report.style import class_label, house_style, png
from bater.report.write import draw_figures, write_report
from tests.report.runs import make_results, with_everything
from tests.report.test_page import text_of

# A glyph that the font lacks, or a layout that collapses, is only a warning.
pytestmark = pytest.mark.filterwarnings("error")


def test_the_files_repeat_byte_for_byte_whatever_the_users_matplotlibrc(results, tmp_path):
    folder, page = tmp_path / "figures", tmp_path / "report.html"
    folder.mkdir()
    (folder / "stale.png").touch()
    write_report(results, folder, page)
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "red"}):
        again = draw_figures(results)
    assert {path.stem: path.read_bytes() for path in tmp_path.glob("*/*")} == again
    assert set(again) == {"overview", "scores", "roc", "gallery", "layers", "training"}
    for data in again.values():
        assert Image.open(BytesIO(data)).info == {}
        assert b64encode(data) in (tmp_path / "private.html").read_bytes()


def test_a_failure_leaves_the_old_figures(results, tmp_path, monkeypatch):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/old.png").touch()
    monkeypatch.setattr("bater.report.write.draw_figures", lambda _: {"a": b"", "no/folder": b""})
    monkeypatch.setattr("bater.report.write._PUBLIC", ("a", "no/folder"))
    monkeypatch.setattr("bater.report.write.render_page", lambda *_, **__: "")
    with pytest.raises(FileNotFoundError):
        write_report(results, tmp_path / "figures", tmp_path / "report.html")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["figures", "old.png"]


@pytest.mark.parametrize(
    "unusual",
    [
        {"successes": {"pgd": 0}, "epochs": 0, "classes": ["$\\frac{$", "=1+1"]},
        {"successes": {}, "epochs": 0},
    ],
    ids=["no success", "no attack"],
)
def test_unusual_runs_end_well(tmp_path, unusual):
    write_report(make_results(tmp_path, **unusual), tmp_path / "figures", tmp_path / "report.html")
    assert len(list(tmp_path.glob("*/*.png"))) == 6
    assert "</html>" in (tmp_path / "report.html").read_text("utf-8")


def test_an_adaptive_attack_that_the_report_does_not_know_is_shown_by_its_name(results, tmp_path):
    run = with_everything(results, tmp_path, evading="my_attack")
    write_report(replace(run, experiments={}), tmp_path / "figures", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "MY_ATTACK 75.0%" in text_of(page, "adaptive")
    assert text_of(page, "answer").startswith("Not as a defence: ")
    assert {"evasion", "evading"} <= {path.stem for path in tmp_path.glob("*/*.png")}
    colours = {line.get_label(): line.get_color() for line in evasion_figure(run).axes[0].lines}
    assert "MY_ATTACK: 75.0% in 80 steps" in colours
    assert len(set(colours.values())) == 3


def test_the_overview_stays_small_with_noisy_colour_images(tmp_path):
    results = make_results(tmp_path, {"a": 50, "b": 50, "c": 50}, shape=(3, 96, 96))
    with house_style():
        data = overview_png(results)
    assert len(data) < 100_000
    assert Image.open(BytesIO(data)).width >= 800


def test_dollars_are_drawn_as_dollars():
    def drawn(**options):
        figure = Figure((1, 0.5))
        figure.text(0, 0.5, "$x$", **options)
        return png(figure)

    with house_style():
        assert drawn() == drawn(parse_math=False) != drawn(parse_math=True)


def test_class_labels_are_drawable_and_distinct():
    classes = [
        "кошка",
        "猫",
        "two\nlines",
        "=1+1",
        "<b>$x$</b>",
        "Labrador retriever A",
        "Labrador retriever B",
    ]
    assert [class_label(classes, label) for label in range(len(classes))] == [
        *("кошка", "#1", "#2", "=1+1", "<b>$x$</b>"),
        *("#5 Labrador re…", "#6 Labrador re…"),
    ]
