"""A project's dvc.yaml, made from the packaged one. Its stages run the installed package."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from bater.core.errors import InputError
from bater.project import fingerprints, links, packaged
from bater.project.documents import as_document, read, read_plain, render

FILE = "dvc.yaml"
LINK_STAGE = "link"

_COMMAND = "python -m bater stage"
_HEADER = """\
# Written by `bater init`. `bater init . --upgrade` writes it again, and keeps only the stages that you added.
"""


def packaged_pipeline() -> dict[str, Any]:
    return read_plain(packaged.read(FILE))


def bodies(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    """Each stage's definition, which `foreach` keeps one level down."""
    return {name: stage.get("do", stage) for name, stage in pipeline["stages"].items()}


def templates() -> dict[str, str]:
    """Each packaged plot template, and the place of its copy in a project."""
    return {
        options["template"]: _template_copy(options["template"]) for options in _plots(packaged_pipeline())
    }


def _template_copy(path: str) -> str:
    return f".dvc/plots/{PurePosixPath(path).name}"


def _plots(pipeline: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [options for plot in pipeline["plots"] for options in plot.values()]


def _for_a_project() -> Any:
    """The packaged pipeline with its comments, changed so that it names no file of a checkout."""
    pipeline = read(packaged.read(FILE))
    for body in bodies(pipeline).values():
        body["cmd"] = packaged.STAGE_COMMAND.sub(rf"{_COMMAND} \1", body["cmd"])
    code = [(links.FOLDER / name).as_posix() for name in links.installed_code()]
    pipeline["stages"][fingerprints.SCRIPT]["deps"] = as_document(code)
    linking = {
        "desc": "Link to the installed bater, so that DVC can watch its code.",
        "cmd": f"{_COMMAND} {LINK_STAGE}",
        # A file behind the link, since DVC fails on an output that is a link to nowhere. It persists, or
        # DVC would delete it.
        "outs": [{f"{code[0]}/py.typed": {"cache": False, "persist": True}}],
    }
    pipeline["stages"].insert(0, LINK_STAGE, linking)
    for options in _plots(pipeline):
        options["template"] = _template_copy(options["template"])
    return pipeline


def version() -> str:
    """A name that changes with the stages' commands, inputs, params and outputs, and not with their code."""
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


def generate(added_stages: Mapping[str, Any] | None = None) -> str:
    """The text of a project's dvc.yaml, with the user's own stages at its end."""
    pipeline = _for_a_project()
    # The version is an argument, and not worked out from the project's file, so that users can add stages.
    pipeline["stages"][fingerprints.SCRIPT]["cmd"] += f" {version()}"
    pipeline["stages"].update(added_stages or {})
    return _HEADER + render(pipeline)


def is_generated(text: str) -> bool:
    return f"{_COMMAND} {fingerprints.SCRIPT}" in text


def added_stages(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    """The stages of a project's dvc.yaml that the user wrote."""
    own = [name for name, body in bodies(pipeline).items() if _COMMAND not in str(body.get("cmd"))]
    return {name: pipeline["stages"][name] for name in own}


def paths(*kinds: str) -> list[str]:
    """The paths under these keys of any stage in a project. A `${...}` in one becomes `*`."""
    found = [
        re.sub(r"\$\{[^}]*\}", "*", entry if isinstance(entry, str) else next(iter(entry)))
        for body in bodies(_for_a_project()).values()
        for kind in kinds
        for entry in body.get(kind, [])
    ]
    return list(dict.fromkeys(found))


def workflow_paths() -> list[str]:
    """Every path that the workflow writes. The deps count too, since some are links that a stage makes."""
    linked = {(links.FOLDER / name).as_posix() for name in links.installed_code()}
    found = [
        path for path in paths("deps", "outs", "metrics", "plots") if path.rpartition("/")[0] not in linked
    ]
    return [path for path in found if not any(other.startswith(f"{path}/") for other in found)]
