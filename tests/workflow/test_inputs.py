from pathlib import Path

from stages.inputs import link_images, unwatched_folders


def test_a_link_to_images_in_the_project_survives_a_move(tmp_path, monkeypatch):
    (tmp_path / "old/images").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "old")
    link_images("images")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert (moved / "data/links/images").resolve() == moved / "images"


def test_a_temporary_copy_finds_untracked_images_in_the_original(tmp_path, monkeypatch):
    for folder in ("original/images", "copy"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "copy")
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "original"))
    assert link_images("images") == Path("data/links/images").resolve() == tmp_path / "original/images"


def test_linked_class_folders_are_reported_as_unwatched(tmp_path):
    for folder in ("set/train/cat", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "set/train/dog").symlink_to(tmp_path / "elsewhere")
    assert unwatched_folders(tmp_path / "set") == [tmp_path / "set/train/dog"]
