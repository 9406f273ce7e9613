"""Short adversarial trainings that each change one thing of the `cifar10-hardened` preset's recipe.

Run it in a project whose `prepare` stage has run. All recipes see about the same number of network passes,
and are judged on held-back training images, so the evaluation split takes no part in choosing one.
"""

import argparse
import time
from pathlib import Path

from torch import nn

from bater.core.devices import seeded
from bater.data.store import ImageTable
from bater.settings import ModelSettings, TrainSettings
from bater.training.elbo import train
from bater.training.selection import ATTACKED_SERIES, CLEAN_SERIES
from bater.training.start import starting_network

EPS = 8 / 255
BASE = {
    "deviations": "gradient",
    "epochs": 2,
    "batch_size": 256,
    "optimiser": "muon",
    "lr": 0.008,
    "kl_weight": 0.005,
    "prior_std": 0.016,
    "shift": 2,
    "flip": True,
    "validation": 1000,
    "channel": {"kind": "noisy_step", "eps": EPS},
}
RECIPES: dict[str, dict] = {
    "base": {},
    "adam": {"optimiser": "adam", "lr": 0.004},
    "relu": {},
    "averaging": {"averaging": 0.05},
    # A step of TRADES costs eight passes, and one of the others five.
    "trades": {"objective": "trades", "epochs": 1},
    "ccat": {"objective": "ccat", "channel": {"kind": "many_step", "eps": EPS, "steps": 3}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=list(RECIPES), metavar="RECIPE")
    parser.add_argument("--width", type=float, default=0.5)
    parser.add_argument("--save", type=Path, help="a folder for the networks")
    options = parser.parse_args()
    data = ImageTable(Path("data/images/train.parquet"))
    model = ModelSettings(name="resnet", width=options.width, initial_log_std=-6, mean=[0.47], std=[0.25])
    print("| recipe | seconds | accuracy | under PGD-10 |\n|---|---|---|---|")
    for name in options.recipes:
        with seeded(0, "initialise"):
            network = starting_network(model, data.info.classes, data.info.shape, None)
        if name == "relu":
            _use_relu(network)
        started = time.process_time()
        curve = train(network, data, TrainSettings(**BASE | RECIPES[name]), 0)
        seconds, last = time.process_time() - started, curve.iloc[-1]
        print(
            f"| {name} | {seconds:.0f} | {last[CLEAN_SERIES]:.1%} | {last[ATTACKED_SERIES]:.1%} |", flush=True
        )
        if options.save:
            network.save(options.save / name)


def _use_relu(network: nn.Module) -> None:
    for path, layer in list(network.named_modules()):
        if isinstance(layer, nn.SiLU):
            network.set_submodule(path, nn.ReLU())


if __name__ == "__main__":
    main()
