import hashlib
import json
import shutil
import sys

import pytest

import bater
from bater.core.errors import InputError
from bater.models.tensors import read_tensors, write_tensors
from bater.runtime.folder import MANIFEST, PARTS
from tests.detectors.tiny import pictures

FILES = [MANIFEST, *(f"{part}.safetensors" for part in PARTS)]


@pytest.fixture
def folder(detector_folder, tmp_path):
    return shutil.copytree(detector_folder, tmp_path / "detector")


def forge(folder, change=lambda content: None):
    """Change the manifest and make every checksum valid again, as anyone can."""
    content = json.loads((folder / MANIFEST).read_text())
    version = content.pop("format_version")
    del content["sha256"]
    for part in PARTS:
        content["files"][part] = hashlib.sha256((folder / f"{part}.safetensors").read_bytes()).hexdigest()
    change(content)
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    (folder / MANIFEST).write_text(json.dumps({"format_version": version, **content, "sha256": digest}))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["truncated", "altered", "missing"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage == "truncated":
        (folder / name).write_bytes(data[: len(data) // 2])
    elif damage == "altered":
        altered = data.replace(b"0.05", b"0.01") if name == MANIFEST else data[:-1] + bytes([data[-1] ^ 1])
        (folder / name).write_bytes(altered)
    with pytest.raises(InputError, match=name):
        bater.load(folder)


@pytest.mark.parametrize("version", [3, 999])
def test_a_newer_format_is_refused(folder, version):
    content = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps({**content, "format_version": version}))
    with pytest.raises(InputError, match=f"newer format {version}.*Upgrade"):
        bater.load(folder)


def test_other_line_endings_do_no_harm(folder):
    (folder / MANIFEST).write_bytes((folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    assert bater.load(folder).fpr == 0.05


@pytest.mark.parametrize("key", ["signal", "network"])
@pytest.mark.parametrize(
    "name", ["planted", "planted:build", "planted.py:build", "{}/planted.py:build", "torchvision/planted"]
)
def test_a_manifest_cannot_name_code(folder, tmp_path, monkeypatch, key, name):
    (tmp_path / "planted.py").write_text("open('ran', 'w').close()\ndef build(): ...\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    name = name.format(tmp_path)
    if key == "signal":
        forge(folder, lambda content: content["detector"].update(signals={name: []}))
    else:
        forge(folder, lambda content: content["detector"]["network"].update(name=name))
    with pytest.raises(InputError, match=r"(\.name is|reads the signal) .*planted"):
        bater.load(folder)
    assert "planted" not in sys.modules
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("change", [{"fpr": "low"}, {"fpr": 2}, {"files": []}, {"detector": {}}])
def test_a_senseless_manifest_is_refused(folder, change):
    forge(folder, lambda content: content.update(change))
    with pytest.raises(InputError, match=r"does not describe a detector|between 0 and 1"):
        bater.load(folder)


@pytest.mark.parametrize("part", ["network", "draws", "references", "calibration"])
def test_a_missing_tensor_is_refused_despite_valid_checksums(folder, part):
    file = folder / f"{part}.safetensors"
    write_tensors(file, dict(sorted(read_tensors(file).items())[:-1]))
    forge(folder)
    with pytest.raises(InputError, match=r"do not (fit|belong)"):
        bater.load(folder)


@pytest.mark.parametrize(
    "name", ["photo.png", "network.safetensors", MANIFEST, "draws.safetensors/notes.txt", ".git/config"]
)
def test_saving_never_replaces_the_users_files(detector_folder, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match="no part of a detector"):
        bater.load(detector_folder).save(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        bater.load(detector_folder).save(tmp_path / name)
    assert contents(tmp_path) == before


def test_a_detector_with_the_users_notes_is_not_replaced(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        bater.load(folder).save(folder)


def test_saving_again_gives_the_same_bytes(folder):
    before = contents(folder)
    bater.load(folder).save(folder)
    assert contents(folder) == before


def test_a_failed_save_leaves_the_old_detector(folder, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = contents(folder.parent)
    detector = bater.load(folder).recalibrate(pictures(30))
    monkeypatch.setattr("bater.runtime.folder.write_json", full_disk)
    with pytest.raises(OSError, match="No space"):
        detector.save(folder)
    assert contents(folder.parent) == before
