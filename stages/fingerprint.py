"""Note which code each stage would run."""

from bater.settings import Settings
from stages.inputs import fingerprints
from stages.runner import run


def fingerprint(settings: Settings) -> None:
    fingerprints(settings).write()


if __name__ == "__main__":
    run(fingerprint)
