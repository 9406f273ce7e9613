from pathlib import Path

import pytest

from bater.data.files import is_text, walk


def create(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def walked(root):
    return [path.relative_to(root).as_posix() for path in walk(root)]


def test_files_come_in_order_and_without_litter(tmp_path):
    wanted = [".dot.png", "A.JPG", "a b/deep/c.png", "z.png", "猫.png"]
    litter = [
        ".DS_Store",
        "a b/Thumbs.db",
        "a b/THUMBS.DB",
        "__MACOSX/z.png",
        "._z.png",
        ".git/x.png",
        ".dvcignore",
    ]
    create(tmp_path, [*litter, *reversed(wanted)])
    assert walked(tmp_path) == wanted


def test_links_are_followed_but_not_in_circles(tmp_path):
    create(tmp_path, ["root/a.png", "elsewhere/b.png"])
    root = tmp_path / "root"
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "circle").symlink_to(root)
    (root / "dangling.png").symlink_to(tmp_path / "gone")
    (root / "self.png").symlink_to(root / "self.png")
    assert walked(root) == ["a.png", "dangling.png", "linked/b.png", "self.png"]


def test_a_folder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    create(tmp_path, ["locked/a.png", "z.png"])
    iterdir = Path.iterdir

    def guarded(folder):
        if folder.name == "locked":
            raise PermissionError
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", guarded)
    assert walked(tmp_path) == ["locked", "z.png"]


@pytest.mark.parametrize(
    ("name", "text"), [("a.TXT", True), ("a.csv", True), ("a.heic", False), ("a", False)]
)
def test_only_known_text_is_text(name, text):
    assert is_text(Path(name)) is text


@pytest.mark.parametrize(
    "litter",
    [
        "a.png:Zone.Identifier",
        "a.png\uf03aZone.Identifier",
        "a.png:Zone.Identifier:$DATA",
        "a.png:com.dropbox.attrs",
        ".results.csv.partial",
        ".results.csv.0a1b2c3d.partial/new",
        "@eaDir/a.png/SYNOPHOTO_THUMB_M.jpg",
        "$RECYCLE.BIN/a.png",
        "~$labels.xlsx",
        ".~lock.labels.csv#",
        "Icon\r",
    ],
)
def test_what_systems_and_unfinished_writes_leave_is_ignored(tmp_path, litter):
    wanted = ["12:30.png", "Zone.Identifier.png", "a.partial.png", "a.png"]
    create(tmp_path, [litter, *wanted])
    assert walked(tmp_path) == wanted
