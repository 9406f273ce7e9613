"""Following imports from a module to all the files that it runs."""

from collections.abc import Callable, Iterable, Sequence
from importlib.util import resolve_name
from pathlib import Path

from bater.project.syntax import parse


def import_closure(
    modules: Iterable[str],
    roots: Callable[[str], Sequence[Path]],
    loaded_by: Callable[[str], Iterable[str]] = lambda name: (),
) -> dict[str, Path]:
    """The files that importing `modules` runs, by their path below the first root that has each.

    `roots(top)` gives the folders in which to look for a top-level name. Modules that lie elsewhere are
    left out. `loaded_by(name)` gives the modules that an imported one goes on to load by name.
    """
    found: dict[str, Path] = {}
    seen, located, waiting = set(), set(), list(modules)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        waiting += loaded_by(name)
        parts = name.split(".")
        # Importing a module also runs each package above it.
        for depth in range(1, len(parts) + 1):
            if (module := ".".join(parts[:depth])) in located:
                continue
            located.add(module)
            label, file = _locate(parts[:depth], roots(parts[0]))
            if file is not None:
                found[label] = file
                waiting += imported_names(file, ".".join(Path(label).parent.parts))
    return found


def imported_names(file: Path, package: str = "") -> list[str]:
    """The absolute names that a file of `package` imports."""
    names = parse(file.read_bytes()).imports
    depth = len(package.split(".")) if package else 0
    return [resolve_name(name, package) for name in names if len(name) - len(name.lstrip(".")) <= depth]


def _locate(parts: list[str], roots: Sequence[Path]) -> tuple[str, Path | None]:
    stem = "/".join(parts)
    for root in roots if all(map(str.isidentifier, parts)) else ():
        for label in (f"{stem}/__init__.py", f"{stem}.py"):
            if (root / label).is_file():
                return label, root / label
    return stem, None
