"""Finding the files that importing a module runs, and a digest of each, from their syntax alone."""

import ast
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path


@dataclass(frozen=True)
class Syntax:
    """A Python file's digest, which ignores comments, docstrings and formatting, and the names it imports.

    `imports` has every name that may be a module. A relative import keeps its leading dots.
    """

    digest: str
    imports: tuple[str, ...]


@lru_cache(maxsize=1024)
def parse(source: bytes) -> Syntax:
    """Return the digest and the imports of Python source code."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # the stage that imports it reports the error
        return Syntax(digest_of(source), ())
    imports = tuple(_imports(tree))
    # Unparsed, since a dump of the tree differs between versions of Python.
    return Syntax(digest_of(ast.unparse(_without_docstrings(tree)).encode()), imports)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _blocks(node: ast.AST) -> Iterator[list[ast.AST]]:
    """Yield the lists of statements, handlers and cases directly within a statement."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            yield block


def _without_docstrings(node: ast.AST) -> ast.AST:
    """Remove docstrings from a tree in place, and also `pass` and `...`, which a docstring may replace."""
    for block in _blocks(node):
        block[:] = [_without_docstrings(child) for child in block if not _does_nothing(child)]
    return node


def _does_nothing(node: ast.AST) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _imports(node: ast.AST) -> Iterator[str]:
    """Yield the imported names, including those in functions but not those under `if TYPE_CHECKING`."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield module
        yield from (f"{module}{'.' if node.module else ''}{alias.name}" for alias in node.names)
    elif isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
        for child in node.orelse:
            yield from _imports(child)
    else:
        for block in _blocks(node):
            for statement in block:
                yield from _imports(statement)


def import_closure(
    modules: Iterable[str],
    roots: Callable[[str], Sequence[Path]],
    loaded_by: Callable[[str], Iterable[str]] = lambda name: (),
    skipped: str | None = None,
) -> dict[str, Path]:
    """Return the files that importing `modules` runs, each keyed by its path below the root that holds it.

    `roots(top)` gives the folders in which to look for a top-level name, and modules that lie elsewhere are
    left out. `loaded_by(name)` gives the modules that an imported one loads by name. The module `skipped` is
    left out, with whatever only it imports.
    """
    found: dict[str, Path] = {}
    seen, located, waiting = set(), set(), list(modules)
    while waiting:
        if (name := waiting.pop()) in seen or skipped in (name, name.rpartition(".")[0]):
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
    """Return the absolute names of what a file in `package` imports."""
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
