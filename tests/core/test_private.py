"""Private outputs: their modes, and what `git add .` takes."""

import subprocess

import pytest

from bater.core.storage import replacing
from tests.core.test_replacing import KINDS, fill, mode


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode()


def added(folder):
    git(folder, "add", ".")
    return set(git(folder, "ls-files", "-z").split("\0")[:-1])


def write(path, kind):
    with replacing(path, private=True) as partial:
        fill(partial, kind, "secret")


@KINDS
@pytest.mark.parametrize("old", [None, 0o755, 0o777])
def test_only_the_owner_can_read_it_whatever_it_replaces(kind, old, tmp_path):
    if old:
        fill(tmp_path / "out", kind, "old")
        (tmp_path / "out").chmod(old)
    write(tmp_path / "out", kind)
    assert {mode(path) & 0o477 for path in tmp_path.rglob("*")} == {0o400}


def test_a_group_that_was_let_in_stays(tmp_path):
    write(out := tmp_path / "out", "folder")
    out.chmod(0o750)
    (out / "a").chmod(0o640)
    write(out, "folder")
    assert (mode(out), mode(out / "a"), mode(out / "b")) == (0o750, 0o640, 0o600)


@KINDS
def test_git_ignores_it_under_any_name_and_takes_its_neighbours(kind, tmp_path):
    git(tmp_path, "init")
    (exclude := tmp_path / ".git/info/exclude").write_text("mine")  # no newline at the end
    names = ["why.png", "a b ", "*", "[x]", "#1", "!x", "back\\slash", "two\nlines", "größe", "deep/er/x"]
    for name in names * 2:
        write(tmp_path / name, kind)
    for name in ("x", "mine", "deep/why.png"):
        (tmp_path / name).write_text("")
    assert added(tmp_path) == {"x", "deep/why.png"}
    assert len(exclude.read_text().splitlines()) == 1 + len(names)


def test_git_ignores_it_while_unfinished_behind_a_link_and_in_a_linked_work_tree(tmp_path):
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "--message", "Start")
    git(tmp_path / "main", "worktree", "add", "../linked")
    (tmp_path / "link").symlink_to("linked")
    with replacing(tmp_path / "link/out", private=True) as partial:
        partial.write_text("secret")
        assert added(tmp_path / "linked") == set()
    assert added(tmp_path / "linked") == set()
