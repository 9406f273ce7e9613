"""Outputs under two writers, a kill, a full disk, links and permissions."""

import errno
import os
import resource
import signal
import stat
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from bater.core.errors import InputError
from bater.core.outputs import require_writable
from bater.core.storage import put_back, replacing, write_text
from bater.workflow.edits import editing

KINDS = pytest.mark.parametrize("kind", ["file", "folder"])
# Kills itself just before its Nth change to the file system.
KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from bater.core.storage import replacing

def write(path, text):
    with replacing(path) as partial:
        partial.mkdir()
        for name in "ab":
            (partial / name).write_text(text)

def watch(event, _):
    global steps
    if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir") and (steps := steps - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

for steps in range(1, 100):
    write(path := Path(sys.argv[1], str(steps), "out"), "old")
    path.chmod(0o700)
    if not os.fork():
        sys.addaudithook(watch)
        write(path, "new")
        os._exit(0)
    if not os.wait()[1]:
        break
"""


def fill(partial, kind, text):
    if kind == "folder":
        partial.mkdir()
    for file in [partial / "a", partial / "b"] if kind == "folder" else [partial]:
        file.write_text(text)


def write(path, kind, text):
    with replacing(path) as partial:
        fill(partial, kind, text)


def read(path):
    """The one text that all parts of the output hold."""
    (text,) = {file.read_text() for file in ([path / "a", path / "b"] if path.is_dir() else [path])}
    return text


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@KINDS
def test_a_writer_that_starts_and_ends_within_another_leaves_it_whole(kind, tmp_path):
    with replacing(out := tmp_path / "out") as partial:
        fill(partial, kind, "slow")
        write(out, kind, "quick")
        assert read(out) == "quick"
    assert (read(out), list(tmp_path.iterdir())) == ("slow", [out])


@KINDS
def test_many_writers_at_once_leave_one_whole_and_private_output(kind, tmp_path):
    write(out := tmp_path / "out", kind, "old")
    out.chmod(0o700)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write(out, kind, str(number)), range(60)))
    assert (read(out).isdigit(), mode(out), list(tmp_path.iterdir())) == (True, 0o700, [out])


def test_a_writer_that_cuts_in_between_two_renames_is_replaced_in_turn(tmp_path, monkeypatch):
    def cut_in(new, path):
        monkeypatch.undo()
        write(path, "folder", "between")
        return new.replace(path)

    write(out := tmp_path / "out", "folder", "old")
    monkeypatch.setattr(Path, "replace", cut_in)
    write(out, "folder", "last")
    assert (read(out), list(tmp_path.iterdir())) == ("last", [out])


def test_a_kill_at_any_step_leaves_the_old_folder_or_the_new(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], check=True)
    outs = [folder / "out" for folder in tmp_path.iterdir()]
    assert sum(not out.exists() for out in outs) == 1  # the kill between the two renames
    assert all(map(put_back, outs))
    assert {(read(out), mode(out)) for out in outs} == {("old", 0o700), ("new", 0o700)}
    for out in outs:
        write(out, "folder", "next")
        assert [file.name for file in out.parent.glob(".*/**/[ab]")] == []


def test_an_old_folder_that_cannot_be_put_back_is_named(tmp_path, monkeypatch):
    def read_only(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    (staging := tmp_path / ".out.0123abcd.partial").joinpath("previous").mkdir(parents=True)
    fill(staging / "previous/out", "folder", "old")
    fill(staging / "new", "folder", "new")
    monkeypatch.setattr(Path, "rename", read_only)
    with pytest.raises(InputError, match=r"is in .*partial/previous/out.*Read-only"):
        put_back(tmp_path / "out")


@pytest.mark.parametrize(
    ("kind", "bits"),
    [("file", 0o600), ("file", 0o444), ("file", 0o666), ("folder", 0o700), ("folder", 0o2770)],
)
def test_the_mode_is_kept_and_nobody_else_sees_the_unfinished_output(kind, bits, tmp_path):
    write(out := tmp_path / "out", kind, "old")
    out.chmod(bits)
    os.utime(out, (0, 0))
    with replacing(out) as partial:
        fill(partial, kind, "new")
        assert mode(partial.parent) & 0o077 == 0
    assert (read(out), mode(out)) == ("new", bits)
    assert out.stat().st_mtime > 0


@KINDS
def test_a_new_output_gets_the_usual_mode(kind, tmp_path):
    write(tmp_path / "ours", kind, "")
    fill(tmp_path / "plain", kind, "")
    assert mode(tmp_path / "ours") == mode(tmp_path / "plain")


def test_each_file_of_a_folder_keeps_its_mode(tmp_path):
    write(out := tmp_path / "out", "folder", "old")
    (out / "a").chmod(0o600)
    (out / "b").chmod(0o640)
    write(out, "folder", "new")
    assert (mode(out / "a"), mode(out / "b")) == (0o600, 0o640)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_and_group_are_kept_or_else_the_groups_rights_go(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    write_text(out := tmp_path / "out", "old")
    os.chown(out, 1234, 5678)
    out.chmod(0o640)
    write_text(out, "new")
    assert (out.stat().st_uid, out.stat().st_gid, mode(out)) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    write_text(out, "newer")
    assert mode(out) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="the attribute is Linux's")
def test_an_access_list_is_kept(tmp_path):
    # The owner, user 1234, the group, the mask and all others.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    write_text(out := tmp_path / "out", "old")
    try:
        os.setxattr(out, "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access lists")
    write_text(out, "new")
    assert os.getxattr(out, "system.posix_acl_access") == access


def test_a_backup_is_as_private_as_its_original(tmp_path):
    write_text(original := tmp_path / "params.yaml", "seed: 0")
    original.chmod(0o600)
    with editing() as edits:
        copy = edits.back_up(original)
    assert (read(copy), mode(copy)) == ("seed: 0", 0o600)


@KINDS
def test_a_link_stays_and_its_target_is_replaced(kind, tmp_path):
    (link := tmp_path / "current").symlink_to("store/first")
    for text in ("dangling", "again"):
        write(link, kind, text)
        assert (link.is_symlink(), read(tmp_path / "store/first")) == (True, text)


def test_a_link_to_itself_is_refused(tmp_path):
    (link := tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="leads back to itself"):
        require_writable(link)


@pytest.mark.parametrize("name", ["n" * 255, "\U0001f600" * 63, "[a]*?.csv"])
def test_any_name_that_the_file_system_takes_can_be_written(name, tmp_path):
    for text in ("old", "new"):
        write(tmp_path / name, "folder", text)
    assert [(path.name, read(path)) for path in tmp_path.iterdir()] == [(name, "new")]


@KINDS
def test_running_out_of_room_keeps_the_old_output_and_names_it(kind, tmp_path):
    write(out := tmp_path / "out", kind, "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as failure:
            write(out, kind, "x" * (2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (failure.value.filename, read(out), list(tmp_path.iterdir())) == (str(out), "old", [out])


def test_a_read_only_folder_is_reported_by_the_outputs_name_and_an_input_by_its_own(tmp_path, monkeypatch):
    def refuse(path, *_, exist_ok=False, **__):
        if not exist_ok:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))

    with pytest.raises(FileNotFoundError, match="absent"), replacing(tmp_path / "out"):
        (tmp_path / "absent").read_text()
    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(PermissionError) as failure:
        write_text(tmp_path / "out", "new")
    assert failure.value.filename == str(tmp_path / "out")


@KINDS
@pytest.mark.parametrize("exists", [False, True])
def test_all_is_on_the_disk_before_the_rename_and_the_name_after_it(kind, exists, tmp_path, monkeypatch):
    def record(descriptor, fsync=os.fsync):
        fsync(descriptor)
        flushed[out.exists() and read(out) == "new"].add(os.fstat(descriptor).st_ino)

    out, flushed = tmp_path / "out", {False: set(), True: set()}
    if exists:
        write(out, kind, "old")
    monkeypatch.setattr(os, "fsync", record)
    write(out, kind, "new")
    assert flushed[False] >= {path.stat().st_ino for path in tmp_path.rglob("*")}
    assert tmp_path.stat().st_ino in flushed[True]


@pytest.mark.parametrize(("code", "kept"), [(errno.EIO, "old"), (errno.ENOSPC, "old"), (errno.EINVAL, "new")])
def test_a_failed_flush_keeps_the_old_output_unless_the_system_has_no_flush(
    code, kept, tmp_path, monkeypatch
):
    def fail(_):
        raise OSError(code, os.strerror(code))

    write(out := tmp_path / "out", "folder", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=os.strerror(code)) if kept == "old" else nullcontext():
        write(out, "folder", "new")
    assert (read(out), list(tmp_path.iterdir())) == (kept, [out])
