"""Telling whether a path belongs to a DVC stage, which erases its outputs each time that it runs."""

import os
from pathlib import Path

from bater.core.errors import InputError


def require_outside_dvc_outputs(path: Path) -> None:
    """Refuse a path that overlaps the output of a DVC stage, unless that stage is the caller."""
    target = Path(os.path.realpath(path))
    # Both spellings, since a link may lead into a project or out of one.
    above = dict.fromkeys([*path.absolute().parents, *target.parents])
    for project in (folder for folder in above if (folder / ".dvc").is_dir()):
        for output, stage in _outputs(project).items():
            overlaps = target.is_relative_to(output) or output.is_relative_to(target)
            if overlaps and stage != os.environ.get("DVC_STAGE"):
                raise InputError(
                    f"{path} belongs to the DVC stage {stage}, so the next `dvc repro` would erase what is "
                    "saved there. Save to another folder, such as my-detector."
                )


def _outputs(project: Path) -> dict[Path, str]:
    """Return the real path of each output that a project declares, with the name of its stage."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(project), uninitialized=True) as repo:
            outputs = [out for out in repo.index.outs if not out.stage.is_data_source]
            return {Path(os.path.realpath(out.fs_path)): out.stage.addressing for out in outputs}
    except DvcException as error:
        raise InputError(
            f"DVC cannot say what it would erase in {project}. Mend that, or save outside it: {error}"
        ) from None
