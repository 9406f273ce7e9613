"""What a Python file does and imports, read from its syntax without running it."""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Syntax:
    """`digest` ignores comments, docstrings and formatting. `imports` has every name that may be a module.

    A relative import keeps its leading dots.
    """

    digest: str
    imports: tuple[str, ...]


@lru_cache(maxsize=1024)
def parse(source: bytes) -> Syntax:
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
    """The lists of statements, handlers and cases directly within a statement."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            yield block


def _without_docstrings(node: ast.AST) -> ast.AST:
    """The tree, changed in place. `pass` and `...` go too, since a docstring may replace them."""
    for block in _blocks(node):
        block[:] = [_without_docstrings(child) for child in block if not _does_nothing(child)]
    return node


def _does_nothing(node: ast.AST) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _imports(node: ast.AST) -> Iterator[str]:
    """The imported names. Imports within functions count, and those for type checkers alone do not."""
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
