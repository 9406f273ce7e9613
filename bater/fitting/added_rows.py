"""The rows that a fit adds: corrupted negatives, a quick sparse attack, and adaptive attacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import pandas as pd
import torch

from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.methods.selective import Selective
from bater.attacks.adaptive.search import searching_attack
from bater.attacks.ball import as_stored, stored_dtype
from bater.attacks.jsma import jsma
from bater.core.progress import counted
from bater.core.seeds import step_rng
from bater.data.corruptions import CORRUPTIONS
from bater.data.originals import network_inputs, original_images
from bater.data.store import FIT, ImageTable, without_images
from bater.detectors.detector import Detector
from bater.fitting.assembly import Assembly
from bater.fitting.selection import fit_regression
from bater.fitting.tables import FeatureTables
from bater.models.devices import seeded
from bater.models.tensors import to_unit_range
from bater.runtime.calibration import Calibration
from bater.settings import AdaptiveSettings, calibration_images_needed

# The most corrupted copies of one image. Each is of another kind.
MOST_COPIES = 3
_BATCH_SIZE = 32
# In capitals, which no name under attack.extra can be.
JSMA, _JSMA_IMAGES = "JSMA", 500
# No attack under attack.extra can have this name, so it is free as a key among theirs.
ATTACK = "selective"


def with_corrupted_negatives(
    tables: FeatureTables, assembly: Assembly, clean: ImageTable, kinds: Sequence[str], seed: int
) -> FeatureTables:
    """Return the tables with corrupted copies of the fitting split's images among the clean rows.

    Each copy has a random strength, and its kind in the column `corruption`.
    """
    if not kinds:
        return tables
    chosen = clean.first(FIT)
    rng, turns, copies = step_rng(seed, "fit/corruptions"), cycle(kinds), min(MOST_COPIES, len(kinds))
    frames = [tables.clean]
    for rows in counted(clean.batches(_BATCH_SIZE, chosen), "corrupted negatives", int(chosen.sum())):
        pairs = [
            (image, kind) for image in original_images(rows, clean.info) for kind in islice(turns, copies)
        ]
        pixels = network_inputs(
            [CORRUPTIONS[kind].at_random(image, rng) for image, kind in pairs], clean.info
        )
        described = without_images(rows).take(np.repeat(np.arange(len(rows)), copies)).to_pandas()
        described["corruption"] = [kind for _, kind in pairs]
        frames.append(described.join(assembly.features(pixels)))
    return replace(tables, clean=pd.concat(frames, ignore_index=True))


def with_jsma(tables: FeatureTables, assembly: Assembly, clean: ImageTable, seed: int) -> FeatureTables:
    """Return the tables with the successes of `jsma` on images of the fitting split as one more attack."""
    model, device, frames = assembly.model, assembly.model.device, []
    chosen = clean.first(FIT, _JSMA_IMAGES, assembly.settings.attack.protect)

    def wrong(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return model.task.fooled(model.task.decide(model(images)), labels)

    with seeded(seed, "fit/jsma", device), torch.no_grad():
        for rows in clean.batches(assembly.settings.attack.batch_size, chosen, files=False):
            images = to_unit_range(clean.pixels(rows), device)
            labels = torch.from_numpy(rows["label"].to_numpy().astype(np.int64)).to(device)
            attacked = jsma(model.predictors[0], images, labels)
            fooled = ~wrong(images, labels) & wrong(attacked, labels)
            described = without_images(rows).to_pandas().assign(adversarial=fooled.cpu().numpy())
            frames.append(described.join(assembly.features(as_stored(attacked, True))))
    successes = pd.concat(frames, ignore_index=True).query("adversarial")
    return replace(tables, attacked={**tables.attacked, JSMA: successes})


@dataclass(frozen=True)
class Round:
    """The counts of one refitting round, and the tables with its examples and all earlier ones."""

    tables: FeatureTables
    attacked: int
    fooled: int
    evaded: int


def refit_rounds(tables: FeatureTables, assembly: Assembly, clean: ImageTable) -> Iterator[Round]:
    """For each of `detector.refit.rounds`: fit a detector, attack it, and add the mistakes to the tables.

    A mistake that was flagged is kept too, since on a hardened network very few evade.
    """
    settings = assembly.settings
    refit = settings.detector.refit
    attacker = AdaptiveSettings(steps=refit.steps, restarts=refit.restarts)
    chosen, found = clean.first(FIT, refit.images, settings.attack.protect), []
    for number in range(refit.rounds):
        detector = interim_detector(tables, assembly)
        attack = searching_attack(f"refit {number + 1}", Selective, attacker, detector, clean)
        batches = []
        for rows in attempts(attack, settings.attack, detector, clean, chosen, settings.seed):
            features = assembly.features(clean.pixels(rows, stored_dtype(settings.attack.round_to_8_bits)))
            batches.append(without_images(rows).to_pandas().join(features))
        attacked = pd.concat(batches, ignore_index=True)
        wrong = assembly.model.task.fooled(attacked["predicted"], attacked["label"])
        fooled = attacked[attacked["source_correct"] & wrong]
        found.append(fooled.assign(adversarial=True))
        tables = replace(tables, attacked={**tables.attacked, ATTACK: pd.concat(found, ignore_index=True)})
        yield Round(tables, len(attacked), len(fooled), int(fooled["evaded"].sum()))


def interim_detector(tables: FeatureTables, assembly: Assembly) -> Detector:
    """Fit a detector on `tables`. The fitting split sets its threshold, so calibration stays unseen."""
    settings = assembly.settings.detector
    regression = fit_regression(tables, settings, assembly.task)
    scores = regression.score_rows(tables.split(FIT).clean)
    enough = np.repeat(scores, -(-calibration_images_needed(settings.fpr) // len(scores)))
    return assembly.detector(tables, regression, Calibration(enough, settings.fpr))
