"""What git and DVC must not track in a project."""

import re
from pathlib import PurePosixPath

from bater.project import graph

FILE = ".gitignore"
DVC_IGNORED = ["__pycache__", ".DS_Store", "Thumbs.db", "__MACOSX"]


def workflow_lines() -> list[str]:
    """Lines that ignore the workflow's outputs other than the metrics, and files of weights."""
    metrics = graph.paths("metrics")
    lines = ["/.venv/", "/dvc_plots/", "__pycache__/", "/verdicts.csv", "*.pt", "*.pth", "*.safetensors"]
    for top in dict.fromkeys(PurePosixPath(path).parts[0] for path in graph.workflow_paths()):
        kept = [f"!/{path}" for path in metrics if path.startswith(f"{top}/")]
        # Git cannot take a file back from a folder that is ignored whole.
        lines += [f"/{top}/*", *kept] if kept else [f"/{top}"]
    return lines


def line_for(path: str) -> str:
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path)
