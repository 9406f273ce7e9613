"""Whether the parameters have changed since the results were made."""

from pathlib import Path
from typing import Any

from bater.project import params
from bater.project.documents import flatten, same

# `check` records all parameters as a run starts, and the others what they were last run with.
_WATCHED = ("check", "prepare", "train", "fit", "evaluate")


def changed_parameters(project: Path) -> list[str]:
    """The keys whose values in params.yaml are not those that dvc.lock records."""
    now = flatten(params.read_values(project / params.FILE) or {})
    stages: dict[str, Any] = (params.read_values(project / "dvc.lock") or {}).get("stages", {})
    recorded = (
        flatten(stage.get("params", {}).get(params.FILE, {}))
        for name, stage in stages.items()
        if name in _WATCHED
    )
    changed = (
        key
        for values in recorded
        for key, value in values.items()
        if key in now and not same(value, now[key])
    )
    return list(dict.fromkeys(changed))
