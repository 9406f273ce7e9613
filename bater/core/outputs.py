"""Checks, made before the slow work, that an output can be written, harms no file and will not be erased."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from bater.core.errors import InputError


def require_writable(out: Path) -> None:
    """Raise an InputError unless the folder above `out`, where output is first written, is writable."""
    target = Path(os.path.realpath(out))
    if target.is_symlink():
        raise InputError(f"{out} cannot be written: it is a link that leads back to itself.")
    above = next((folder for folder in target.parents if os.path.lexists(folder)), target)
    if not above.is_dir():
        raise InputError(f"{out} cannot be written: {above} is not a folder.")
    if not os.access(above, os.W_OK | os.X_OK):
        raise InputError(f"{out} cannot be written: {above} is read-only.")


def require_results_file(
    out: Path, inputs: Iterable[Path], is_own: Callable[[Path], bool], flag: str = "--out"
) -> None:
    """Raise an InputError unless `out` is writable, is not an input, and is new, empty or an earlier result.

    `is_own` tells whether the same command wrote an existing file.
    """
    require_writable(out)
    if not out.exists():
        return
    if not out.is_file():
        raise InputError(f"{out} exists and is not a file.")
    for file in inputs:
        with suppress(OSError):  # the scan reports an input that is missing
            if file.samefile(out):
                raise InputError(f"{out} is one of the inputs. Write the results to another file.")
    if out.stat().st_size and not is_own(out):
        raise InputError(
            f"This would replace {out}, which this command did not write. Name another file with {flag}."
        )


def require_outside_dvc_outputs(path: Path) -> None:
    """Raise an InputError if the path overlaps an output of another DVC stage, which a rerun would erase."""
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
