"""The metrics of a defence when a detector flags its thin margins: accuracy, false alarms and evasion."""

from typing import Any

import numpy as np
import torch

from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.search import adaptive_attack
from bater.attacks.ball import usable_budget
from bater.data.store import EVALUATION, ImageTable
from bater.runtime.rates import false_alarm_rate, rate
from bater.settings import Settings
from bater.studies.defences.predictive import MarginAlarm, Predictive

_BATCH = 1024


def alarm_metrics(
    model: Predictive, clean: ImageTable, settings: Settings, device: torch.device
) -> dict[str, Any]:
    """Measure a defence's clean accuracy, false-alarm rate and evasion rate under a `MarginAlarm`.

    An image evades if any of `adaptive.attacks` gets it past the alarm, with the gradients of any of
    `model.surfaces()`.
    """
    alarms = [MarginAlarm(surface, clean, settings.detector.fpr, device) for surface in model.surfaces()]
    correct, scores = 0, []
    for rows in clean.batches(_BATCH, clean.first(EVALUATION)):
        verdicts = alarms[0].scan(clean.pixels(rows))
        correct += int((verdicts.label == rows["label"].to_numpy()).sum())
        scores.append(verdicts.score)
    count = sum(map(len, scores))

    adaptive, shared = settings.adaptive, settings.attack
    attacked = clean.first(EVALUATION, adaptive.images) & bool(adaptive.attacks)
    waiting = attacked.copy()
    for alarm in alarms:
        for name in adaptive.attacks:
            attack = adaptive_attack(name, adaptive, alarm, clean)
            found = [
                rows["evaded"].to_numpy()
                for rows in attempts(attack, shared, alarm, clean, waiting, settings.seed)
            ]
            waiting[waiting] = ~np.concatenate([np.zeros(0, bool), *found])
    return {
        **rate("clean_accuracy", correct, count),
        **false_alarm_rate(np.concatenate(scores), alarms[0].calibration),
        **rate("evasion", int(attacked.sum() - waiting.sum()), int(attacked.sum())),
        "n_clean": count,
        "n_evasion": int(attacked.sum()),
        "evasion_eps": usable_budget(shared.eps, shared.round_to_8_bits),
    }
