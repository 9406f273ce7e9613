import subprocess
import sys
from pathlib import Path

import pytest

from bater.settings import parse_settings
from bater.workflow import params, presets
from bater.workflow.documents import flatten, read_plain
from tests.project.conftest import load, snapshot

PARAMS = Path("params.yaml")
DEFAULTS = params.text_for(presets.values(presets.BASE))


@pytest.fixture(autouse=True)
def project(isolated):
    Path("dvc.yaml").touch()
    PARAMS.write_text(DEFAULTS)


@pytest.mark.parametrize("name", presets.purposes())
def test_each_preset_is_valid_and_can_be_undone(bater, name):
    base = flatten(load())
    printed = bater("preset", name)
    parse_settings(load())
    assert load() == presets.values(name)
    named_by_the_user = ("attack.extra.", "defences.compare.")
    assert {key for key in flatten(load()) if not key.startswith(named_by_the_user)} == base.keys()
    changed = [key for key, value in flatten(load()).items() if value != base.get(key)]
    assert {line.split(":")[0].strip() for line in printed.splitlines() if " -> " in line} == set(changed)
    bater("preset", presets.BASE)
    assert PARAMS.read_text() == DEFAULTS


def test_the_device_and_comments_stay_and_other_edits_are_reported(bater):
    PARAMS.write_text("# mine\ndevice: cuda:1\nseed: 77  # lucky\nsede: 1\ndata: {path: old}\ntrain: 3\n")
    printed = bater("preset", presets.BASE)
    assert load() == {**presets.values(presets.BASE), "device": "cuda:1"}
    assert all(comment in PARAMS.read_text() for comment in ("# mine", "# lucky"))
    for words in ("seed: 77 -> ", "sede: 1 -> (not set)", "train: 3 -> ", "cleared", "--data old"):
        assert words in printed


def test_edited_values_are_kept_in_a_backup_and_a_presets_own_are_not(bater):
    PARAMS.write_text(DEFAULTS.replace("device: auto", "device: cpu"))
    bater("preset", "mnist")
    assert list(Path().glob("*.bak")) == []
    PARAMS.write_text(edited := PARAMS.read_text().replace("seed: 0", "seed: 77"))
    assert "params.yaml.bak" in bater("preset", "mnist")
    assert (Path("params.yaml.bak").read_text(), load()["seed"]) == (edited, 0)


def test_sections_that_share_an_anchor_get_their_own_values(bater):
    PARAMS.write_text("attack:\n  fgsm: &both {images: 5}\n  pgd: *both\n")
    bater("preset", presets.BASE)
    assert load() == presets.values(presets.BASE)


def test_unparsable_files_are_kept(bater):
    for content, backup in [(b"seed: [", "params.yaml.bak"), (b"\xff\x00", "params.yaml-2.bak")]:
        PARAMS.write_bytes(content)
        assert backup in bater("preset", presets.BASE)
        assert Path(backup).read_bytes() == content
        assert load() == presets.values(presets.BASE)


def test_outside_data_is_linked_and_no_link_is_turned(bater, tmp_path):
    for name, expected in [("a", "images"), ("b", "images-2"), ("a", "images")]:
        (tmp_path / name).mkdir(exist_ok=True)
        bater("preset", presets.BASE, "--data", tmp_path / name)
        assert load()["data"]["path"] == expected
        assert Path(expected).resolve() == tmp_path / name
    assert Path(".gitignore").read_text() == "/images\n/images-2\n"


def test_the_images_can_be_named_again_after_a_run_has_linked_to_them(bater):
    Path("images").mkdir()
    Path("data/links").mkdir(parents=True)
    Path("data/links/images").symlink_to("../../images")
    bater("preset", "mnist", "--data", "images")
    assert load()["data"]["path"] == "images"
    assert "where the workflow writes" in bater("preset", "mnist", "--data", "data/links/images", status=2)


def test_a_preset_says_that_it_needs_data(bater, installed):
    (installed / "_workflow/presets/birds.yaml").write_text("# Of a feather.\ndata: {name: birds}\n")
    assert "Of a feather." in bater("preset")
    assert "bater preset birds --data PATH" in bater("preset", "birds")


def test_refusals_change_nothing(bater):
    before = snapshot()
    assert f"Did you mean {presets.BASE!r}" in bater("preset", f"{presets.BASE}k", status=2)
    assert "does not exist" in bater("preset", presets.BASE, "--data", "absent", status=2)
    assert "preset's name" in bater("preset", "--data", ".", status=2)
    assert snapshot() == before
    Path("dvc.yaml").unlink()
    assert "bater init" in bater("preset", presets.BASE, status=2)


def test_pytorch_is_not_imported():
    code = f"""
import sys
from bater.cli import init, main
from bater.workflow.graph import version
assert main.main(["preset", "{presets.BASE}"]) == 0
assert main.main(["stage", "fingerprint", version()]) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_extra_attacks_with_comments_go_when_the_preset_has_none(bater):
    PARAMS.write_text("attack:\n  extra:  # mine\n    x:  # first\n      foolbox: FGSM\n\n  eps: 0.1\n")
    assert "attack.extra.x.foolbox: FGSM -> (not set)" in bater("preset", presets.BASE)
    assert load() == presets.values(presets.BASE)


def test_a_checkouts_own_experiments_do_not_change_the_presets(bater, installed):
    for text in ("seed: 5  # mine\nattack: {extra: {x: {foolbox: FGSM}}}\n", "seed: ["):
        (installed / "_workflow/params.yaml").write_text(text)
        PARAMS.unlink()
        bater("preset", presets.BASE)
        assert load() == read_plain(DEFAULTS)
