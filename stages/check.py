"""Stop on a bad parameter before any work is done.

This reruns on every change to params.yaml. Its output changes only with a served model, so nothing else
reruns because of it.
"""

from bater.core.storage import versioned, write_json
from bater.settings import Settings
from bater.workflow import paths
from bater.workflow.checks import check_run, smoothing_warning
from bater.workflow.loaders import image_loader_parameters
from stages.runner import run


def check(settings: Settings) -> None:
    if warning := smoothing_warning(settings):
        print(warning)
    check_run(settings)
    write_json(paths.CHECKED, versioned(image_loader_parameters(settings)))  # `prepare` depends on this file


if __name__ == "__main__":
    run(check)
