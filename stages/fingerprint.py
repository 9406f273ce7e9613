"""Record digests of the code that each stage would run, and link to the user's files.

DVC cannot watch either by itself, so this stage runs every time. It must stay quick, and import no torch.
"""

from pathlib import Path

from bater.settings import Settings
from bater.workflow.fingerprints import Fingerprints
from bater.workflow.loaders.files import link_inputs
from bater.workflow.repository import cache_notices, make_private_folders
from stages.runner import run


def fingerprint(settings: Settings) -> None:
    for notice in cache_notices(Path()):
        print(notice)
    make_private_folders(Path())
    link_inputs(settings)
    Fingerprints(settings).write()


if __name__ == "__main__":
    run(fingerprint)
