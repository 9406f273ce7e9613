import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from bater.core.errors import InputError
from bater.settings import parse_settings
from bater.workflow.loaders.files import link_inputs
from stages.check import check

IMAGES = parse_settings({"data": {"path": "images"}})
FACTORY = """
import json
from pathlib import Path

import torch
from safetensors.torch import load_file

def build():
    import wave  # a library's files do not count
    here = Path(__file__).parent
    (here / "log.txt").write_text("built")
    classes = json.loads((here / "size.json").read_text())
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, classes))
    network[1].load_state_dict(torch.load(here / f"{'wei'}ght.pt") | load_file(here / "bias.safetensors"))
    return network
"""


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def test_a_link_to_images_in_the_project_survives_a_move(tmp_path):
    Path("images").mkdir()
    link_inputs(IMAGES)
    moved = Path.cwd().rename(tmp_path / "new")
    assert (moved / "data/links/images").resolve() == moved / "images"


def test_a_temporary_copy_finds_untracked_images_in_the_original(tmp_path, monkeypatch):
    (tmp_path / "original/images").mkdir(parents=True)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "original"))
    link_inputs(IMAGES)
    assert Path("data/links/images").resolve() == tmp_path / "original/images"


def test_every_change_behind_linked_folders_shows_at_any_depth_and_a_new_date_does_not(tmp_path):
    for folder in (Path("images/cat"), tmp_path / "dogs", tmp_path / "puppies"):
        folder.mkdir(parents=True)
    Path("images/dog").symlink_to(tmp_path / "dogs")
    Path("images/dog/young").symlink_to(tmp_path / "puppies")
    Path("images/dog/young/cycle").symlink_to(tmp_path / "dogs")
    photo = tmp_path / "puppies/a.png"

    def after(change):
        change()
        link_inputs(IMAGES)
        return Path("data/links/images_linked_folders").read_text()

    added = after(lambda: photo.write_text("one"))
    assert after(lambda: os.utime(photo, (1, 1))) == added
    assert len({added, after(lambda: photo.write_text("two")), after(photo.unlink)}) == 3
    assert str(tmp_path) not in added


@pytest.mark.parametrize(
    ("link", "values"),
    [
        ("images", {"data": {"path": "images"}}),
        ("images", {"data": {"path": "images/train"}}),
        ("set/cat", {"data": {"path": "set"}}),
        ("weights.safetensors", {"model": {"weights": "weights.safetensors"}}),
    ],
)
def test_a_link_to_nowhere_is_named_with_the_remedy(link, values, tmp_path):
    Path("set").mkdir()
    Path(link).symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match=f"{link} is a link to .*unmounted.*ln -sfn NEW_PATH {link}"):
        link_inputs(parse_settings(values))


def test_check_links_to_the_files_that_the_factory_reads_and_to_no_others(tmp_path):
    (tmp_path / "net.py").write_text(FACTORY)
    (tmp_path / "size.json").write_text("10")
    torch.save({"weight": torch.randn(10, 784)}, tmp_path / "weight.pt")
    save_file({"bias": torch.zeros(10)}, tmp_path / "bias.safetensors")
    settings = parse_settings({"model": {"name": f"{tmp_path}/net.py:build"}})
    check(settings)
    folder = Path("data/links/factory_files")
    linked = {link.resolve() for link in folder.iterdir() if link.is_symlink()}
    assert linked == {tmp_path / name for name in ("size.json", "weight.pt", "bias.safetensors")}
    (tmp_path / "weight.pt").unlink()
    link_inputs(settings)
    assert not any(link.is_symlink() for link in folder.iterdir())
