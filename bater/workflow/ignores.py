"""The lines of a project's .gitignore and .dvcignore."""

import re

from bater.workflow import graph, params

FILE = ".gitignore"
DVC_IGNORED = ["__pycache__", ".DS_Store", "Thumbs.db", "__MACOSX"]


def workflow_lines() -> list[str]:
    """Return lines that ignore what bater and its tools write, other than the metrics."""
    tools = ["/.venv/", "/dvc_plots/", "__pycache__/", "/verdicts.csv"]
    tools += [f"/{params.FILE}*.bak", f"/{graph.FILE}*.bak"]
    unfinished = [".*.partial/", "/models/**/.*.checkpoint"]
    metrics = graph.paths("metrics")
    return [*tools, *unfinished, *(f"/{path}" for path in graph.workflow_paths() if path not in metrics)]


def line_for(path: str) -> str:
    """Return the .gitignore line that matches exactly this path within the project."""
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path)
