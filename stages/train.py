"""Fit the Gaussian posterior over the network's weights. A served model keeps its weights."""

from bater.core.storage import versioned, write_json
from bater.core.tables import write_frame
from bater.settings import Settings
from bater.workflow import paths
from stages.runner import run
from stages.training import train_into


def train(settings: Settings) -> None:
    curve, deviations = train_into(paths.NETWORK, settings)
    write_frame(paths.DEVIATIONS, deviations)
    points = curve.round(5).melt("epoch", var_name="series").dropna().to_dict("records")
    write_json(paths.plot("training"), versioned({"points": points}))


if __name__ == "__main__":
    run(train)
