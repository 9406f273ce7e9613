"""Writing the files of a new project, and upgrading those of an existing one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bater.core.errors import InputError, listing
from bater.settings import Settings, parse_settings
from bater.workflow import graph, ignores, packaged, params, repository
from bater.workflow.documents import flatten, overlay
from bater.workflow.edits import Edits, editing
from bater.workflow.placement import Placement

_EPS = 0.3
CI_FILE = ".github/workflows/bater.yml"
_DVC_IGNORE = ".dvcignore"


def with_first_defaults(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the values with the old value written in for each missing key whose default has changed."""
    if flatten(values).get("train.channel.eps") == "auto":  # a checkout's present file
        return values
    defaults = {
        "train": {"deviations": "gradient", "channel": {"eps": _EPS}},
        "detector": {"name": "bater", "rules": "one", "corruptions": []},
    }
    return overlay(defaults, _with_budgets(values))


def _with_budgets(value: Any) -> Any:
    """Return nested values in which each threat model that attacks has an `eps`, by default the old one."""
    if isinstance(value, list):
        return [_with_budgets(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    filled = {key: _with_budgets(each) for key, each in value.items()}
    if filled.get("kind") in ("one_step", "noisy_step", "many_step", "generator"):
        filled.setdefault("eps", _EPS)
    return filled


def require_project(folder: Path) -> None:
    """Raise an InputError unless the folder holds a dvc.yaml."""
    if not (folder / graph.FILE).is_file():
        raise InputError(
            f"{folder.resolve()} is not a project: it has no {graph.FILE}. "
            "Change to a project's top folder, or make one with `bater init DIR`."
        )


def require_room(project: Path) -> None:
    """Raise an InputError if a new project in this folder would overwrite any file."""
    if os.path.lexists(project) and not project.is_dir():
        raise InputError(f"{project} is not a folder.")
    # Outputs count too, because DVC deletes them before it runs a stage.
    ours = [graph.FILE, "dvc.lock", params.FILE, *graph.templates().values(), *graph.workflow_paths()]
    if taken := sorted({path.relative_to(project) for pattern in ours for path in project.glob(pattern)}):
        advice = (
            "It is a project already: `bater preset` changes its values, and --upgrade renews its files."
            if _is_generated(project)
            else "Nothing is overwritten: move them, or name another folder."
        )
        raise InputError(f"{project} already holds {listing(taken, 4)}. {advice}")


def _is_generated(project: Path) -> bool:
    path = project / graph.FILE
    return path.is_file() and graph.is_generated(path.read_text("utf-8", "replace"))


def create(project: Path, values: Mapping[str, Any], placements: Sequence[Placement]) -> list[str]:
    """Write a new project with these parameter values, and return the files that belong in git."""
    parse_settings(values)
    project = project.resolve()
    with editing() as edits:
        edits.write(project / params.FILE, params.text_for(values))
        edits.write(project / graph.FILE, graph.generate())
        _write_ignores(project, edits)
        for placement in placements:
            placement.make(project, edits)
        repository.initialise(project, edits)
        _write_templates(project, edits)
    ours = [params.FILE, graph.FILE, ignores.FILE, _DVC_IGNORE, *graph.templates().values()]
    return [*ours, *(name for name in repository.DVC_FILES if (project / name).exists())]


def upgrade(project: Path) -> list[str]:
    """Rewrite a project's generated files, add new keys to its params.yaml, and return notes for the user."""
    require_project(project)
    pipeline_file, params_file = project / graph.FILE, project / params.FILE
    # A checkout gets its dvc.yaml from git, and only a params.yaml kept from before needs the new keys.
    in_checkout = params.read_values(pipeline_file) == graph.packaged_pipeline()
    if not (in_checkout or _is_generated(project)):
        raise InputError(f"{pipeline_file} was not written by `bater init`, so it is left alone.")
    old = params.read_values(params_file) if params_file.exists() else None
    if old is None:
        raise InputError(f"{params_file} is missing or is not valid YAML. Repair it, or run `bater preset`.")
    pipeline = params.read_values(pipeline_file) or {}
    text = graph.generate(pipeline)
    explicit = old if graph.defaults_of(pipeline) == graph.DEFAULTS else with_first_defaults(old)
    values = overlay(Settings().model_dump(), explicit)  # what the stages took for a key that was left out

    notes = []
    with editing() as edits:
        if not in_checkout and text.encode() != pipeline_file.read_bytes():
            notes.append(f"Wrote {graph.FILE} again. The old one is {edits.back_up(pipeline_file).name}.")
            edits.write(pipeline_file, text)
        if added := params.changes(old, values):
            edits.write(params_file, params.text_for(values, params_file.read_text("utf-8")))
            notes += [f"Added to {params.FILE}:", *added]
        if not in_checkout:
            _write_ignores(project, edits)
            _write_templates(project, edits)
    try:
        parse_settings(values)
    except InputError as error:
        notes.append(f"Correct {params.FILE} before `dvc repro`:\n{error}")
    return notes or [f"{graph.FILE} and {params.FILE} are up to date."]


def add_ci(project: Path) -> str:
    """Write a GitHub workflow that reruns the project and gates on its results, and return a note on it."""
    if os.path.lexists(project / CI_FILE):
        return f"{CI_FILE} is there already, and is left alone."
    with editing() as edits:
        edits.write(project / CI_FILE, Path(__file__).with_name("ci.yaml").read_text("utf-8"))
    return f"Wrote {CI_FILE}. Its first lines say what to set. Commit it with the first run's results."


def _write_ignores(project: Path, edits: Edits) -> None:
    edits.add_lines(project / ignores.FILE, ignores.workflow_lines())
    edits.add_lines(project / _DVC_IGNORE, ignores.DVC_IGNORED)


def _write_templates(project: Path, edits: Edits) -> None:
    for source, copy in graph.templates().items():
        path, content = project / copy, (packaged.root() / source).read_bytes()
        if path.exists() and path.read_bytes() != content:
            edits.back_up(path)
        edits.write(path, content)
