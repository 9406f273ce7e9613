"""Note which code and which of the user's files each stage would use.

DVC cannot watch these by itself, so this stage runs every time. It must stay quick, and import no torch.
"""

from bater.settings import Settings
from stages.inputs import fingerprints
from stages.links import link_inputs
from stages.runner import run


def fingerprint(settings: Settings) -> None:
    link_inputs(settings)
    fingerprints(settings).write()


if __name__ == "__main__":
    run(fingerprint)
