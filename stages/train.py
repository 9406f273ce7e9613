"""Fit the posterior over the network's weights."""

from bater.core.storage import versioned, write_json
from bater.settings import Settings
from stages import paths
from stages.runner import run
from stages.training import train_into


def train(settings: Settings) -> None:
    curve = train_into(paths.NETWORK, settings, settings.model)
    points = curve.round(5).melt("epoch", var_name="series").dropna().to_dict("records")
    write_json(paths.plot("training"), versioned({"points": points}))


if __name__ == "__main__":
    run(train)
