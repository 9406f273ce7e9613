"""A digest of each stage's code, so that an upgrade reruns just the stages that it changed."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from bater.core.errors import InputError
from bater.core.storage import replacing
from bater.project import graph, packaged


def fingerprints() -> dict[str, str]:
    ignored = packaged.ignored_names()
    found = {}
    for name, body in graph.bodies(packaged.pipeline()).items():
        code = filter(packaged.is_code, body.get("deps", []))
        files = {label: file for path in code for label, file in _files(path, ignored)}
        digest = hashlib.sha256()
        for label in sorted(files):
            digest.update(label.encode() + b"\0" + hashlib.sha256(files[label].read_bytes()).digest())
        found[name] = digest.hexdigest()
    return found


def _files(code_path: str, ignored: list[str]) -> Iterator[tuple[str, Path]]:
    """Each file, named as in a checkout, so that the place of the installation does not count."""
    above = packaged.folder_above(code_path)
    matches = list(above.glob(graph.as_glob(code_path)))
    if not matches:
        raise InputError(f"The installed bater lacks {code_path}. Install it again.")
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            name = file.relative_to(above)
            if file.is_file() and not any(fnmatch(part, each) for part in name.parts for each in ignored):
                yield name.as_posix(), file


def write_fingerprints(project: Path, project_graph: str) -> None:
    if project_graph != f"graph-{graph.digest()}":
        raise InputError(
            "The installed bater has other stages, inputs or outputs than the one that wrote this dvc.yaml. "
            "Run `bater init . --upgrade` in the project, then `dvc repro` again."
        )
    with replacing(project / graph.FINGERPRINTS) as folder:
        folder.mkdir()
        for name, digest in fingerprints().items():
            (folder / name).write_bytes(f"{digest}\n".encode())
