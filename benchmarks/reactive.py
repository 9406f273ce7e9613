"""The time of an onPure prediction with each threat model, against a plain prediction of the same network."""

from functools import partial

import torch

from bater.data.store import EVALUATION, ImageTable
from bater.defences.batches import first_images
from bater.defences.build import build_defence
from bater.settings.defences import DefenceSettings
from benchmarks.timing import in_turns, seconds
from benchmarks.variants import changed_settings
from stages import paths
from stages.network import trained_network

BATCH, ROUNDS = 128, 31
_NOISY = {"noise": 0.3, "norm": "l2", "eps": 2.0}
THREAT_MODELS = {
    "gaussian": {"kind": "gaussian", "noise": 0.3},
    **{kind: {"kind": kind, **_NOISY} for kind in ("one_step", "many_step", "generator")},
}
THREAT_MODELS["mixture"] = {"kind": "mixture", "parts": list(THREAT_MODELS.values())}


def main() -> None:
    torch.set_num_threads(1)
    settings = changed_settings({"device": "cpu"})
    network, train = trained_network(settings), ImageTable(paths.images("train"))
    images, _ = first_images(ImageTable(paths.images("clean")), EVALUATION, BATCH, network.device)
    # One pass is the cheapest that a plain prediction can be.
    plain = build_defence(DefenceSettings(), network, train, 1, settings.seed)
    print(f"| threat model | set-up, in plain batches | one image | a batch of {BATCH} |\n|---|---|---|---|")
    for name, threat_model in THREAT_MODELS.items():
        defence = DefenceSettings.model_validate({"predict": "onpure", "channel": threat_model})
        build = partial(build_defence, defence, network, train, 1, settings.seed)
        purified, set_up = build(), seconds(build)
        ratios = []
        for batch in (images[:1], images):
            with torch.no_grad():
                bare, own = in_turns(
                    {"plain": partial(plain, batch), name: partial(purified, batch)}, ROUNDS
                ).values()
            ratios.append(f"{own / bare:.2f}x")
        print(f"| {name} | {set_up / bare:.0f} | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
