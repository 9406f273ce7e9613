"""Generating a project's dvc.yaml from the packaged one, with stages that run the installed package."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from bater.core.errors import InputError
from bater.workflow import fingerprints, links, packaged
from bater.workflow.documents import read, read_plain, render

FILE = "dvc.yaml"
# It goes up when a key that is left out of params.yaml gets another meaning.
DEFAULTS = 2

_COMMAND = "python -m bater stage"
_HEADER = """\
# Written by `bater init`. `bater init . --upgrade` writes it again, and keeps only what you added.
"""


def packaged_pipeline() -> dict[str, Any]:
    """Return the contents of the dvc.yaml that comes with the package."""
    return read_plain(packaged.read(FILE))


def bodies(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    """Return each stage's definition by its name. For a `foreach` stage, that is the part under `do`."""
    return {name: stage.get("do", stage) for name, stage in pipeline["stages"].items()}


def templates() -> dict[str, str]:
    """Return the path of each packaged plot template, mapped to the path of its copy in a project."""
    return {each["template"]: _template_copy(each["template"]) for each in _plots(packaged_pipeline())}


def _template_copy(path: str) -> str:
    return f".dvc/plots/{PurePosixPath(path).name}"


def _plots(pipeline: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [options for plot in pipeline["plots"] for options in plot.values()]


def _for_a_project() -> Any:
    """Return the packaged pipeline with its comments, changed so that it names no file of a checkout."""
    pipeline = read(packaged.read(FILE))
    for body in bodies(pipeline).values():
        body["cmd"] = packaged.STAGE_COMMAND.sub(rf"{_COMMAND} \1", body["cmd"])
    for options in _plots(pipeline):
        options["template"] = _template_copy(options["template"])
    return pipeline


def version() -> str:
    """Return a digest of the stages' commands, inputs, params and outputs. Their code does not affect it."""
    pipeline = _for_a_project()
    for body in bodies(pipeline).values():
        body.pop("desc", None)
    graph = json.dumps([pipeline["stages"], pipeline.get("vars")], sort_keys=True)
    return f"graph-{hashlib.sha256(graph.encode()).hexdigest()[:12]}"


def require_current(project_version: str) -> None:
    """Raise an InputError unless a project's dvc.yaml has the stages of the installed package."""
    if project_version != version():
        raise InputError(
            "The installed bater has other stages, inputs or outputs than the one that wrote this dvc.yaml. "
            "Run `bater init . --upgrade` in the project, then `dvc repro` again."
        )


def generate(old: Mapping[str, Any] | None = None) -> str:
    """Return the text of a project's dvc.yaml, with whatever the user added to the `old` one."""
    pipeline, old = _for_a_project(), old or {}
    first = pipeline["stages"][fingerprints.SCRIPT]
    # The version is an argument, and not worked out from the project's file, so that users can add stages.
    first["cmd"] += f" {version()}"
    first["meta"] = {"defaults": DEFAULTS}
    for name, stage in old.get("stages", {}).items():
        if _COMMAND not in str(stage.get("do", stage).get("cmd")):
            pipeline["stages"][name] = stage
    ours = {_path_of(plot) for plot in pipeline["plots"]}
    pipeline["plots"] += [plot for plot in old.get("plots", []) if _path_of(plot) not in ours]
    pipeline.update({section: old[section] for section in old if section not in pipeline})
    return _HEADER + render(pipeline)


def defaults_of(pipeline: Mapping[str, Any]) -> int:
    """Return the edition of the defaults that a project's params.yaml was written for."""
    return pipeline.get("stages", {}).get(fingerprints.SCRIPT, {}).get("meta", {}).get("defaults", 1)


def is_generated(text: str) -> bool:
    """Return whether the text of a dvc.yaml was written by `bater init`."""
    return f"{_COMMAND} {fingerprints.SCRIPT}" in text


def _path_of(entry: str | Mapping[str, Any]) -> str:
    """Return the path in an entry of dvc.yaml, which may come with options."""
    return entry if isinstance(entry, str) else next(iter(entry))


def paths(*kinds: str) -> list[str]:
    """Return the paths that any stage lists under these keys, such as "outs", with `*` for each `${...}`."""
    found = [
        re.sub(r"\$\{[^}]*\}", "*", _path_of(entry))
        for body in bodies(_for_a_project()).values()
        for kind in kinds
        for entry in body.get(kind, [])
    ]
    return list(dict.fromkeys(found))


def workflow_paths() -> list[str]:
    """Return every path that the workflow writes: the stages' outputs, and the links."""
    outs = paths("outs", "metrics")
    return [*outs, *(path for path in paths("deps") if PurePosixPath(path).is_relative_to(links.FOLDER))]
