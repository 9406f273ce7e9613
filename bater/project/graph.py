"""A project's dvc.yaml, made from the packaged one.

A project holds no code for DVC to hash. Each stage depends instead on a fingerprint of its code, which
a first stage writes on every run.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from bater.project import packaged
from bater.project.documents import render

FILE = "dvc.yaml"
FINGERPRINT_STAGE = "fingerprint"
FINGERPRINTS = "data/fingerprints"

_PACKAGED_COMMAND = re.compile(r"python -m stages\.(\w+)")
_COMMAND = "python -m bater stage"
_HEADER = """\
# Written by `bater init`. `bater init . --upgrade` writes it again, and keeps only the stages that you added.
"""


def bodies(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    """Each stage's definition, which `foreach` keeps one level down."""
    return {name: stage.get("do", stage) for name, stage in pipeline["stages"].items()}


def scripts() -> list[str]:
    commands = (body["cmd"] for body in bodies(packaged.pipeline()).values())
    return list(dict.fromkeys(name for command in commands for name in _PACKAGED_COMMAND.findall(command)))


def templates() -> dict[str, str]:
    """Each packaged plot template, and the place of its copy in a project."""
    named = [options["template"] for options in _templated(packaged.pipeline())]
    return {path: _template_copy(path) for path in named}


def _template_copy(path: str) -> str:
    return f".dvc/plots/{PurePosixPath(path).name}"


def _templated(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and packaged.is_code(str(node.get("template"))):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _templated(child)


def _without_code() -> dict[str, Any]:
    pipeline = json.loads(json.dumps(packaged.pipeline()))  # parts that share an anchor become copies
    for name, body in bodies(pipeline).items():
        body["cmd"] = _PACKAGED_COMMAND.sub(rf"{_COMMAND} \1", body["cmd"])
        inputs = [path for path in body.get("deps", []) if not packaged.is_code(path)]
        body["deps"] = [*inputs, f"{FINGERPRINTS}/{name}"]
    for options in list(_templated(pipeline)):
        options["template"] = _template_copy(options["template"])
    return pipeline


def digest() -> str:
    """Changes with the stages' commands, inputs, params and outputs, and not with their code."""
    pipeline = _without_code()
    for body in bodies(pipeline).values():
        body.pop("desc", None)
    graph = json.dumps([pipeline["stages"], pipeline.get("vars")], sort_keys=True)
    return hashlib.sha256(graph.encode()).hexdigest()[:12]


def generate(added_stages: Mapping[str, Any] | None = None) -> str:
    pipeline = _without_code()
    first = {
        "desc": "Note which code of the installed bater each stage would run.",
        # The digest is kept here, not compared with this file, so that users can add stages to it.
        "cmd": f"{_COMMAND} {FINGERPRINT_STAGE} graph-{digest()}",
        "always_changed": True,
        "outs": [{FINGERPRINTS: {"cache": False}}],
    }
    pipeline["stages"] = {FINGERPRINT_STAGE: first, **pipeline["stages"], **(added_stages or {})}
    return _HEADER + render(pipeline)


def is_generated(text: str) -> bool:
    return f"{_COMMAND} {FINGERPRINT_STAGE}" in text


def added_stages(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    own = [name for name, body in bodies(pipeline).items() if _COMMAND not in str(body.get("cmd"))]
    return {name: pipeline["stages"][name] for name in own}


def paths(*kinds: str) -> list[str]:
    """The paths under these keys of any stage, less code. A `${...}` in one becomes `*`."""
    found = [
        as_glob(entry if isinstance(entry, str) else next(iter(entry)))
        for body in bodies(_without_code()).values()
        for kind in kinds
        for entry in body.get(kind, [])
    ]
    return list(dict.fromkeys(found))


def workflow_paths() -> list[str]:
    """All that the workflow writes. That takes in the deps, since some are links that a stage makes."""
    found = paths("deps", "outs", "metrics", "plots")
    return [path for path in found if not any(other.startswith(f"{path}/") for other in found)]


def as_glob(path: str) -> str:
    return re.sub(r"\$\{[^}]*\}", "*", path)
