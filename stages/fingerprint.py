"""Note which code and which of the user's files each stage would use.

DVC cannot watch these by itself, so this stage runs every time. It must stay quick, and import no torch.
"""

from pathlib import Path

from bater.settings import Settings
from bater.workflow.repository import cache_notices, make_private_folders
from stages.inputs import fingerprints
from stages.links import link_inputs
from stages.runner import run


def fingerprint(settings: Settings) -> None:
    for notice in cache_notices(Path()):
        print(notice)
    make_private_folders(Path())
    link_inputs(settings)
    fingerprints(settings).write()


if __name__ == "__main__":
    run(fingerprint)
