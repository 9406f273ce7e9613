"""Train the same network without weight noise."""

from bater.settings import Settings
from bater.workflow import paths
from stages.runner import run
from stages.training import train_into, without_weight_noise


def train_twin(settings: Settings) -> None:
    train_into(paths.BASELINE, without_weight_noise(settings))


if __name__ == "__main__":
    run(train_twin)
