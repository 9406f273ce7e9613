"""Train the same network without weight noise."""

from bater.settings import Settings
from stages import paths
from stages.runner import run
from stages.training import train_into


def train_twin(settings: Settings) -> None:
    train_into(paths.BASELINE, settings, settings.model.model_copy(update={"mode": "twin"}))


if __name__ == "__main__":
    run(train_twin)
