"""Which of our files a module imports, read from the source so that lazy imports count too."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]


def file_of(module):
    base = ROOT.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


def imported_modules(node):
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "relative imports are not followed"
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    for child in ast.iter_child_nodes(node):
        yield from imported_modules(child)


def import_closure(module):
    """Paths relative to the root."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        path = file_of(name) if name.partition(".")[0] in ("bater", "stages") else None
        if path is None or path in found:
            continue
        found.add(path)
        waiting += [name.rpartition(".")[0], *imported_modules(ast.parse(path.read_text()))]
        if name == "bater.detectors.methods":  # imported by the name in params.yaml
            waiting += [f"{name}.{file.stem}" for file in path.parent.glob("[!_]*.py")]
    return {path.relative_to(ROOT).as_posix() for path in found}
