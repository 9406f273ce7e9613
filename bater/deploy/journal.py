"""The journal beside a scan's output, from which a killed scan goes on."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, tee
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from bater.deploy.inputs import Found
from bater.deploy.results import Rows

_LONGEST_STEM = 56  # characters of up to 4 bytes, in a name of at most 255


class Journal:
    """A file with a line for each finished shard: a digest of its inputs, and its rows of results.

    `key` stands for all else that the rows depend on. `resumed` counts the rows that were read back.
    """

    def __init__(self, file: BinaryIO, key: str) -> None:
        self._file, self._key, self.resumed = file, key, 0

    def resume(
        self, shards: Iterable[list[Found]], scan: Callable[[Iterable[list[Found]]], Iterator[Rows]]
    ) -> Iterator[Rows]:
        """Yield each shard's rows: from the journal while its inputs are unchanged, and then from `scan`."""
        # The digest comes first, so that a file which changes during its scan is scanned again.
        waiting = ((self._digest(shard), shard) for shard in shards)
        for digest, shard in waiting:
            start, line = self._file.tell(), self._file.readline()
            if not (line.startswith(digest) and (rows := _rows_in(line.removeprefix(digest)))):
                self._file.truncate(self._file.seek(start))
                to_scan, to_record = tee(chain([(digest, shard)], waiting))
                for rows, (digest, _) in zip(scan(each for _, each in to_scan), to_record, strict=True):
                    self._file.write(digest + json.dumps(rows).encode() + b"\n")
                    self._file.flush()
                    yield rows
                return
            self.resumed += len(rows)
            yield rows

    def _digest(self, shard: list[Found]) -> bytes:
        stamps = [
            (source, _stamp(Path(source if isinstance(picture, Path) else source.rpartition("#")[0])))
            for source, picture in shard
        ]
        return hashlib.sha256(ascii((self._key, stamps)).encode()).hexdigest().encode()


def _stamp(file: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


def _rows_in(line: bytes) -> Rows:
    """Return a line's rows, or none if it was cut short."""
    try:
        return json.loads(line) if line.endswith(b"\n") else []
    except ValueError:
        return []


@contextmanager
def journal_for(out: Path, key: str) -> Iterator[Journal | None]:
    """Yield the journal of the scans into `out`, or None if another holds it. Success removes it."""
    target = Path(os.path.realpath(out))
    folder = target.with_name(f".{target.name[:_LONGEST_STEM]}.journal")
    with ExitStack() as held:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Whoever could write one would choose the verdicts.
            if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
                raise PermissionError
            held.enter_context(FileLock(folder / "lock", blocking=False))
            (folder / ".gitignore").write_text("*\n")
            file = held.enter_context((folder / "rows").open("a+b"))
        except OSError:
            yield None
            return
        file.seek(0)
        try:
            yield Journal(file, key)
        except BaseException:
            if not (folder / "rows").stat().st_size:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)
