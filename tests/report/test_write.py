from base64 import b64encode
from dataclasses import replace
from io import BytesIO

import matplotlib
import pytest
from matplotlib.figure import Figure
from PIL import Image

from bater.core.tables import StoredTable, write_table
from bater.report.evasion import evasion_figure
from bater.report.overview import overview_png
from bater.report.page import render_page
from bater.report.style import house_style, png, shortened_classes
from bater.report.write import draw_figures, write_report
from bater.runtime.alarms import Column
from tests.report.runs import COLUMNS, DISTANCE, LAYER, alarm, make_results, with_detector, with_everything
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
    figures = {path.stem for path in tmp_path.glob("*/*.png")}
    assert figures == {"overview", "scores", "roc", "gallery", "layers"}
    assert "</html>" in (tmp_path / "report.html").read_text("utf-8")


def test_a_detector_that_reads_no_layer_gets_its_report(results, tmp_path):
    columns, margin = [Column("/margin", "margin")], alarm({"/margin": 1})
    run = with_detector(results, tmp_path / "f.parquet", columns, {"margin": []}, margin=margin)
    write_table(tmp_path / "none.parquet", [run.references.read(["source", "label"]).slice(0, 0)], {})
    references, single = StoredTable(tmp_path / "none.parquet"), run.single_attack.assign(layers=[[], []])
    run = replace(run, layers=run.layers[:0], references=references, single_attack=single)
    write_report(run, tmp_path / "figures", tmp_path / "report.html")
    page = (tmp_path / "private.html").read_text("utf-8")
    assert text_of(page, "signals") == "The alarm margin reads margin."
    assert "Inside the network" not in page
    assert 'id="layers"' not in page


def test_only_the_private_page_names_the_alarms_and_their_signals(results, tmp_path):
    columns = [
        *COLUMNS,
        Column("/edges", "textures"),
        Column("/spikes", "impulses"),
        Column("/gap", "margin"),
    ]
    alarms = {"bater": alarm({DISTANCE: 1, "/edges": 2}), "impulses": alarm({"/spikes": 1})}
    signals = {"wasserstein": [LAYER], "textures": [], "impulses": []}
    run = with_detector(results, tmp_path / "f.parquet", columns, signals, **alarms)
    assert text_of(render_page(run, {}, private=True), "signals").startswith(
        "The alarm bater reads wasserstein, textures. The alarm impulses reads impulses."
        " The score is the highest"
    )
    public = render_page(run, {})
    assert [name for name in signals if name in public] == []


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
        "Labrador retriever of type A or so long",
        "Labrador retriever of type B or so long",
    ]
    assert shortened_classes(classes) == [
        *("кошка", "#1", "#2", "=1+1", "<b>$x$</b>"),
        *("Labrador retr…so long #5", "Labrador retr…so long #6"),
    ]
