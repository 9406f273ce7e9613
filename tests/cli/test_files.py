"""Which files the commands read, and which they may replace."""

import io
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from bater.cli.main import main
from tests.cli.test_scan import column, hub_table, png, put, scan
from tests.core.test_private import added, git
from tests.detectors.tiny import noise, pictures

DISGUISES = [
    "notes.txt",
    "._copy.png",
    ".cache/inner.png",
    "Thumbs.db",
    "a.partial",
    "__MACOSX/a",
    "a.parquet",
]
NO_IMAGES = {
    "cars.csv": b"BMW,3\n" * 20,
    "people.tsv": b"P1\tAnn\n",
    "wide.txt": "notes".encode("utf-16"),
    "empty.json": b"",
    ".DS_Store": b"\0\0\0\1Bud1" + bytes(100),
    "._a.png": b"\0\5\x16\7\0\2\0\0Mac OS X" + bytes(100),
    ".git/HEAD": b"ref: refs/heads/main\n",
    ".a.parquet.0a1b2c3d.partial/new": b"PAR1",
}
WRITERS = {
    "labels.csv": "scan attacked",
    "photos.parquet": "scan attacked",
    "settings.json": "evaluate --clean clean --attacked attacked",
    "why.png": "explain attacked/0.png",
}


@pytest.fixture(autouse=True)
def _project(detector_folder, tmp_path, monkeypatch):
    shutil.copytree(detector_folder, tmp_path / "models/detector")
    monkeypatch.chdir(tmp_path)
    put("clean/honest.png", pictures(1)[0])
    put("attacked/0.png", noise(1)[0])


def disguise(folder, images):
    for name, content in NO_IMAGES.items():
        put(f"{folder}/{name}", content)
    return [put(f"{folder}/{name}", image) for name, image in zip(DISGUISES, images, strict=True)]


def test_content_decides_what_is_scanned_and_the_rest_is_counted(capsys):
    hidden = disguise("clean", noise(len(DISGUISES)))
    hidden.append(hub_table("clean/table.json", [png(noise(1)[0])]) + "#0")
    os.mkfifo("clean/.git/pipe")
    code, rows = scan("clean")
    assert (code, len(rows)) == (1, len(hidden) + 1)
    assert {row["source"] for row in rows if row["flagged"] and not row["error"]} == set(hidden)
    assert f"0 unreadable, {len(NO_IMAGES) + 1} skipped." in capsys.readouterr().err


def test_a_disguised_image_that_cannot_be_decoded_is_reported():
    put("in/cut.txt", png(noise(1)[0])[:20])
    for form in ("TGA", "JPEG2000", "PPM", "BMP"):
        Image.fromarray(noise(1)[0, 0]).save(file := io.BytesIO(), form)
        put(f"in/{form}.txt", file.getvalue())
    put("in/text.txt", b"P2 2 2 255 0 255 255 0\n")
    code, rows = scan("in")
    assert (code, len(rows)) == (3, 6)
    assert column([row for row in rows if row["error"]], "source") == [
        f"in/{name}.txt" for name in ("JPEG2000", "TGA", "cut")
    ]


def test_evaluate_and_recalibrate_read_the_same_files(capsys):
    disguise("clean", pictures(len(DISGUISES), seed=1))
    disguise("attacked", noise(len(DISGUISES), seed=1))
    assert main(["evaluate", "--clean", "clean", "--attacked", "attacked", "--out", "out.json"]) == 0
    metrics = json.loads(Path("out.json").read_text())
    assert metrics["n_clean"] == metrics["n_attacked"] == len(DISGUISES) + 1
    assert f"hold no image were skipped ({2 * len(NO_IMAGES)})" in capsys.readouterr().err
    assert main(["recalibrate", "clean", "--out", "mine", "--fpr", "0.25"]) == 0
    assert f"of {len(DISGUISES) + 1} images" in capsys.readouterr().out


@pytest.mark.parametrize(("out", "command"), [*WRITERS.items(), ("model.onnx", "export")])
def test_a_users_file_is_not_replaced(out, command, capsys):
    onnx = pytest.importorskip("onnx")
    put("labels.csv", b"source,label\n0.png,1\n")
    hub_table("photos.parquet", [png(noise(1)[0])])
    put("settings.json", b'{"format_version": 1}')
    put("why.png", noise(1)[0])
    onnx.save(onnx.helper.make_model(onnx.GraphProto(), producer_name="pytorch"), "model.onnx")
    before = Path(out).read_bytes()
    Path(link := f"link{Path(out).suffix}").symlink_to(out)
    for name in (out, link):
        assert main([*command.split(), "--out", name]) == 2
        assert f"This would replace {name}, which this command did not write" in capsys.readouterr().err
    assert Path(out).read_bytes() == before


@pytest.mark.parametrize(("out", "command"), WRITERS.items())
def test_results_are_private_and_replace_earlier_ones(out, command):
    git(".", "init")
    Path(out).touch()
    for _ in range(2):
        assert main([*command.split(), "--out", out]) in (0, 1)
    assert Path(out).stat().st_size
    assert Path(out).stat().st_mode & 0o777 == 0o600
    assert {name for name in added(".") if not name.startswith("models/")} == {
        "clean/honest.png",
        "attacked/0.png",
    }


@pytest.mark.parametrize(("out", "command"), [*WRITERS.items(), ("model.onnx", "export")][1:])
def test_a_projects_stale_detector_is_refused(out, command, capsys):
    put("params.yaml", b"seed: 0")
    put("dvc.lock", b"stages: {fit: {outs: [{path: models/detector, md5: other.dir}]}}")
    assert main([*command.split(), "--out", out]) == 2
    assert "models/detector is out of date" in capsys.readouterr().err
