"""A detector's folder while it is being replaced, and a scan's results under two writers."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bater
from bater.cli.main import main
from bater.deploy import stream
from bater.runtime.folder import DetectorFolder
from tests.detectors.tiny import pictures, write_pngs


@pytest.fixture
def folder(detector_folder, tmp_path):
    return shutil.copytree(detector_folder, tmp_path / "models/detector")


@pytest.mark.parametrize(("name", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_two_scans_with_one_out_each_leave_their_whole_result(name, read, folder, tmp_path, monkeypatch):
    first, second = write_pngs(tmp_path / "first", pictures(5)), write_pngs(tmp_path / "second", pictures(3))
    out = tmp_path / "second" / name  # among the second's inputs, with the first's unfinished file
    options, scan_files, rows = [f"--detector={folder}", f"--out={out}"], stream.scan_files, []

    def with_another_scan(*arguments):
        monkeypatch.undo()
        yield from scan_files(*arguments)
        assert main(["scan", second, *options]) in (0, 1)
        rows.append(len(read(out)))

    monkeypatch.setattr(stream, "scan_files", with_another_scan)
    assert main(["scan", first, *options]) in (0, 1)
    assert [*rows, len(read(out))] == [3, 5]


def test_the_load_after_a_kill_between_the_two_renames_finds_the_old_detector(folder, tmp_path, monkeypatch):
    def keep_this_moment(new, path, replace=Path.replace):
        if path == folder:
            shutil.copytree(folder.parent, tmp_path / "killed")
        return replace(new, path)

    monkeypatch.setattr(Path, "replace", keep_this_moment)
    bater.load(folder).recalibrate(pictures(30), fpr=0.25).save(folder)
    assert not (tmp_path / "killed/detector").exists()
    assert [bater.load(each).fpr for each in (tmp_path / "killed/detector", folder)] == [0.05, 0.25]


def test_a_load_during_a_save_never_mixes_two_detectors(folder, monkeypatch):
    newer, calibration = bater.load(folder).recalibrate(pictures(30), fpr=0.25), DetectorFolder.calibration

    def after_a_save(stored):
        monkeypatch.undo()
        newer.save(folder)
        return calibration(stored)

    monkeypatch.setattr(DetectorFolder, "calibration", after_a_save)
    loaded = bater.load(folder)
    assert loaded.fpr == 0.25
    np.testing.assert_array_equal(loaded.calibration.scores, newer.calibration.scores)


def test_recalibrating_in_place_keeps_a_private_folder_private(folder, tmp_path):
    folder.chmod(0o700)
    (folder / "network.safetensors").chmod(0o600)
    command = [
        "recalibrate",
        write_pngs(tmp_path / "clean", pictures(9)),
        f"--detector={folder}",
        f"--out={folder}",
    ]
    assert (main([*command, "--fpr=0.25"]), bater.load(folder).fpr) == (0, 0.25)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "network.safetensors")]
    assert modes == [0o700, 0o600]


@pytest.mark.parametrize(
    ("module", "test", "answer", "cause"),
    [(os, "access", False, "read-only"), (os.path, "ismount", True, "a mount point")],
)
def test_a_folder_that_cannot_be_replaced_is_refused(module, test, answer, cause, folder, monkeypatch):
    detector = bater.load(folder)
    monkeypatch.setattr(module, test, lambda *_: answer)  # root could write to a real one
    with pytest.raises(bater.InputError, match=f"is {cause}"):
        detector.save(folder)
