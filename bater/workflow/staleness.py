"""Finding from dvc.lock alone whether a project's results are older than its parameters and weights."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from bater.core.errors import InputError, listing
from bater.settings import Settings
from bater.workflow import params
from bater.workflow.documents import flatten, overlay, same
from bater.workflow.links import dvc_hash

_DETECTORS = ("models/detector", "models/smoothed/*")
# Inputs that are quick to hash. Photos are not, and a change of bater's code leaves a saved detector usable.
_HASHED = ("features/distances", "data/links/weights", "data/links/factory_files")


def require_fresh_detector(folder: Path) -> None:
    """Raise an InputError if a project's detector was made before a change to its parameters or inputs.

    A copy outside a project is not checked. Stages after `fit` that have yet to run do not count.
    """
    for path in dict.fromkeys([folder.absolute(), folder.resolve()]):
        for pattern in _DETECTORS:
            if path.match(pattern) and path.exists():
                project = path.parents[pattern.count("/")]
                if changed := changes_since(path.relative_to(project).as_posix(), project):
                    raise InputError(
                        f"{folder} is out of date, because of a change to {listing(changed)}. Run "
                        "`dvc repro`. To use the detector as it is, copy its folder to another place."
                    )


def changes_since(output: str, project: Path) -> list[str]:
    """Return the parameters and files behind a stage's output that changed after the output was made."""
    stages = (params.read_values(project / "dvc.lock") or {}).get("stages") or {}
    if not stages or (values := params.read_values(project / params.FILE)) is None:
        return []
    now = flatten(overlay(Settings().model_dump(), values))
    # The lock keeps the stages of an attack that has been removed.
    makers = {
        out["path"]: (stage, out.get("md5"))
        for name, stage in stages.items()
        if "_extra@" not in name or _has_attack(now, name.partition("@")[2])
        for out in stage.get("outs", [])
        if name not in ("fingerprint", "check")  # they run again on changes that concern no result
    }
    if output not in makers:
        return []
    changed = [output] if _differs(output, makers[output][1], project) else []
    waiting, seen = [output], {output}
    while waiting:
        stage = makers[waiting.pop()][0]
        changed += _changed_parameters(stage.get("params", {}).get(params.FILE, {}), now)
        for dep in stage.get("deps", []):
            path = dep["path"]
            if path in makers:
                changed += [path] if dep.get("md5") != makers[path][1] else []
            elif path in _HASHED and (project / path).exists():
                changed += [path] if _differs(path, dep.get("md5"), project) else []
            new = {made for made in makers if PurePosixPath(made).is_relative_to(path)} - seen
            waiting += sorted(new)
            seen |= new
    return list(dict.fromkeys(changed))


def _differs(path: str, recorded: str | None, project: Path) -> bool:
    try:
        return dvc_hash(project / path, project) != recorded
    except FileNotFoundError:  # or a file that it links to
        return True


def _has_attack(values: Mapping[str, Any], name: str) -> bool:
    return any(key.startswith(f"attack.extra.{name}.") for key in values)


def _changed_parameters(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys with other values than a stage recorded. A key that an upgrade added is no change."""
    before = flatten(recorded)
    yield from (key for key, value in before.items() if key not in now or not same(value, now[key]))
    if "attack.extra" in recorded:
        yield from (key for key in now if key.startswith("attack.extra.") and key not in before)
