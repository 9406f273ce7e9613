"""A scan reads as `prepare` did: with its white level, and at a threshold that allows for turned files."""

import contextlib

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image

import bater
from bater.cli.main import main
from bater.data.store import ImageTable
from tests.data.readers.builders import toy, write_folders
from tests.workflow.project import TINY, Project, call

SMALL = {
    "data.path": "images",
    "data.size": [16, 16],
    "data.white_level": 4095,
    "data.calibration": 20,
    "data.fit_share": 0.5,
    "data.holdout": 0.6,
    "train.epochs": 8,
    "attack.eps": "128/255",
    "adaptive.images": 4,
    "adaptive.steps": 2,
    "adaptive.targets": 0,
    "experiments.evasion_eps": ["64/255"],
    "experiments.noise_scales": ["1/2"],
}


@pytest.mark.workflow
def test_a_run_on_12_bits_in_16_with_budgets_as_fractions(tmp_path):
    noise, labels = toy(150, (16, 16))
    images = noise // 4 + 90 * labels.astype(np.uint8)[:, None, None]
    write_folders(tmp_path / "images", images.astype(np.uint16) * 16, labels)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for file in sorted(tmp_path.glob("images/*/*.png"))[::2]:
        Image.open(file).transpose(Image.Transpose.ROTATE_90).save(file, exif=exif)
    project = Project.create(tmp_path, TINY | SMALL)
    for stage in project.stages():
        call(stage, project.settings, tmp_path)
        assert all(output.exists for output in stage.outs), stage.name

    detector, files = bater.load(tmp_path / "models/detector"), sorted(tmp_path.glob("images/*/*.png"))
    wanted = images[[int(file.stem) for file in files], None]
    table = ImageTable(tmp_path / "data/images/clean.parquet")
    np.testing.assert_array_equal(table.pixels(table.read()), wanted[table.column("source")])
    for pictures in (files, [file.read_bytes() for file in files], map(Image.open, files)):
        np.testing.assert_array_equal(detector.read(pictures), wanted)
    with contextlib.chdir(tmp_path):
        main(["scan", "images", "--out", "scan.parquet"])
    scores = pq.read_table(tmp_path / "scan.parquet")["score"]
    highest, sideways = detector.scan(wanted).score, detector.scan(np.rot90(wanted, axes=(2, 3))).score
    assert (sideways[::2] > highest[::2] + 0.01).sum() > 10
    highest[::2] = np.maximum(highest, sideways)[::2]
    np.testing.assert_allclose(scores, highest, rtol=1e-3, atol=1e-3)
    calibration = np.sort(highest[table.column("source")[table.first("calibration")]])
    np.testing.assert_allclose(detector.calibration.scores, calibration, rtol=1e-3, atol=1e-3)
