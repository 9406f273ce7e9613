import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bater
from bater.cli.main import main
from tests.cli.test_scan import image_table
from tests.detectors.tiny import noise, pictures

RELEASED = str(Path(__file__).parents[1] / "released" / "format1" / "bater")


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noise(3)[2, 0]).save("a.png")
    image_table("rows.parquet", noise(3))
    Path("broken.png").write_text("no image")


@pytest.mark.parametrize("source", ["a.png", "rows.parquet#2"])
def test_it_draws_what_the_method_gives(source, capsys):
    assert main(["explain", source, "--out", "why.png"]) == 0
    explanation = bater.load("models/detector").explain("a.png")
    bater.save_explanation(explanation, "same.png")
    assert Path("why.png").read_bytes() == Path("same.png").read_bytes()
    printed = capsys.readouterr().out
    assert f"{source}: {explanation.class_name}, flagged by the alarm only (p = 0.005)" in printed
    assert all(f"{share:+.2f}  {name} (clean: " in printed for name, share in explanation.shares.items())


def test_an_older_detector_gets_its_ranges_from_clean_images_or_from_recalibrating(capsys):
    def printed(*options):
        assert main(["explain", "a.png", "--out", "why.png", *options]) == 0
        return capsys.readouterr().out

    clean = image_table("clean.parquet", pictures(300))
    assert "holds no clean ranges" in printed("--detector", RELEASED)
    compared = printed("--detector", RELEASED, "--clean", clean)
    assert "(clean: " in compared
    assert main(["recalibrate", clean, "--detector", RELEASED, "--out", "new"]) == 0
    capsys.readouterr()
    assert printed("--detector", "new").splitlines()[1:] == compared.splitlines()[1:]
    expected = bater.load(RELEASED).recalibrate(pictures(300)).calibration.features
    np.testing.assert_allclose(bater.load("new").calibration.features, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.png --out a.png", "is one of the inputs"),
        ("a.png --out why.jpg", "must end in .png"),
        ("models --out why.png", "is a folder"),
        ("gone.png --out why.png", "gone.png: "),
        ("broken.png --out why.png", "broken.png: "),
        ("rows.parquet --out why.png", "rows.parquet#0"),
        ("rows.parquet#3 --out why.png", "Name one of its rows"),
        ("a.png --out why.png --clean broken.png", "--clean: broken.png"),
        ("a.png --out why.png --clean rows.parquet", "at least 20 images"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, cause, capsys):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert main(["explain", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
