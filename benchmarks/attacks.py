"""PGD and C&W against stock Foolbox with its averaging wrapper, at the same draws and steps."""

import argparse
import copy
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import foolbox
import torch

from bater.attacks.standard.attack import keep_source_if_black
from bater.attacks.standard.methods import make_attack
from bater.data.store import EVALUATION, ImageTable
from bater.models.bayesian import BayesianNetwork
from bater.models.devices import seeded
from bater.models.model import Model
from bater.settings import AttackSettings
from bater.studies.defences.predictive import first_images
from bater.workflow import paths
from benchmarks.variants import changed_settings
from stages.network import trained_network
from stages.runner import keep_freed_memory

Attack = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# Stock Foolbox neither rounds to 8 bits nor lengthens a change until it holds.
LIKE_STOCK = {"attack.round_to_8_bits": False, "attack.cw.hold": 0.0}
OURS: dict[str, dict[str, dict[str, Any]]] = {
    "pgd": {"ours": LIKE_STOCK, "ours, `stop_below: 0.01`": LIKE_STOCK | {"attack.pgd.stop_below": 0.01}},
    "cw": {"ours": LIKE_STOCK, "ours, with `hold` and 8 bits": {}},
}


def stock(name: str, settings: AttackSettings, network: BayesianNetwork) -> Attack:
    """Foolbox's own PGD or C&W with the same settings, averaged over weight draws."""
    own = getattr(settings, name)
    model = foolbox.models.ExpectationOverTransformationWrapper(
        foolbox.PyTorchModel(network, bounds=(0, 1), device=network.device), own.draws
    )
    if name == "pgd":
        pgd = foolbox.attacks.LinfPGD(rel_stepsize=own.relative_step, steps=own.steps)
        return partial(pgd.run, model, epsilon=settings.eps)
    cw = foolbox.attacks.L2CarliniWagnerAttack(
        binary_search_steps=own.searches,
        steps=own.steps,
        stepsize=own.step_size,
        confidence=own.confidence,
        initial_const=own.initial_const,
        abort_early=False,
    )
    return lambda images, labels: keep_source_if_black(images, cw.run(model, images, labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--attacks", nargs="+", choices=list(OURS), default=list(OURS))
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    settings = changed_settings({"device": "cpu"})
    network = trained_network(settings)
    deployed = Model.draw(network, settings.sample.passes, settings.seed)
    clean = ImageTable(paths.images("clean"))
    images, labels = first_images(clean, EVALUATION, arguments.images, network.device)
    correct = deployed(images).argmax(1) == labels
    size = settings.attack.batch_size
    print(f"{len(images)} images, {int(correct.sum())} of them classified correctly\n")
    print("| attack | run by | speed | success | mean L2 |\n|---|---|---|---|---|")
    for name in arguments.attacks:
        runners = {
            "stock": stock(name, settings.attack, copy.deepcopy(network).requires_grad_()),
            "stock, weights frozen": stock(name, settings.attack, network),
        }
        for title, changes in OURS[name].items():
            runners[title] = partial(make_attack(name, changed_settings(changes).attack), network)
        spent, results = defaultdict[str, float](float), defaultdict[str, list[torch.Tensor]](list)
        for number, batch in enumerate(zip(images.split(size), labels.split(size), strict=True)):
            for title, attack in runners.items():
                with seeded(settings.seed, f"benchmark/{number}"):
                    start = time.process_time()
                    results[title].append(attack(*batch).detach())
                    spent[title] += time.process_time() - start
        for title, parts in results.items():
            attacked = torch.cat(parts)
            fooled = correct & (deployed(attacked).argmax(1) != labels)
            # Of every image that was changed: a mean over successes alone would favour the weaker attack.
            changed = correct & (attacked != images).flatten(1).any(1)
            l2 = (attacked - images)[changed].flatten(1).norm(dim=1).mean()
            speed, success = spent["stock"] / spent[title], fooled.sum() / correct.sum()
            print(f"| {name} | {title} | {speed:.2f}x | {success:.1%} | {l2:.3f} |", flush=True)


if __name__ == "__main__":
    main()
