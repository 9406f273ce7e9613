"""Estimating how long a served model's run will take, from a few timed passes on this machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from bater.attacks.adaptive.multi_targeted import rounds
from bater.attacks.gradients import gradient_at
from bater.attacks.preprocessing import behind_preprocessing
from bater.data.splits import Split
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.evaluation.corrupted_scans import MOST_PHOTOS, PHOTO_SCANS
from bater.fitting.added_rows import MOST_COPIES
from bater.models.classifier import Classifier
from bater.models.devices import plain_attention, resolve_device
from bater.models.model import at_size
from bater.settings import Settings, WitnessSettings
from bater.signals import signal_class
from bater.signals.recipes import signals_in_use
from bater.training.witness import batch_loss

_IMAGES, _TRAINING_IMAGES = 4, 16
# Starting some twenty processes, each of which loads PyTorch and the model, and decoding and storing photos.
_OVERHEAD_SECONDS, _SECONDS_A_PHOTO = 130, 0.02


@dataclass(frozen=True)
class Estimate:
    """The seconds to train the witness, to fit, and at most to evaluate and to attack one survivor again."""

    witness: float
    fitting: float
    judging: float
    survivor: float


def estimate_time(
    settings: Settings,
    split: Split,
    served: Classifier,
    second: Classifier | None,
    witness: Classifier | None,
    size: tuple[int, int],
) -> Estimate:
    """Estimate the time of a run. `size` is the usual height and width at which the photos are attacked."""
    device = resolve_device(settings.device)
    served.to(device)
    inputs = torch.rand(_IMAGES, *served.spec.shape, device=device)
    photos = torch.rand(_IMAGES, served.spec.shape[0], *size, device=device)
    forward = _seconds(lambda: served(inputs))
    attacked_model = second.to(device) if second is not None and served.spec.no_gradient else served
    step = _seconds(
        lambda: gradient_at(behind_preprocessing(attacked_model, served.spec.preprocessing), photos)
    )
    with_passes = any(signal_class(name).reads_passes for name in signals_in_use(settings.detector))
    scan = forward * (1 + settings.sample.passes * with_passes)
    if second is not None:
        scan += _seconds(lambda: second.to(device)(at_size(inputs, second.spec.shape)))

    # The witness alone is attacked first, and each such step costs `alone`.
    training, alone = 0.0, step * settings.witness.enabled
    if witness is not None:
        own, labels = settings.witness, torch.zeros(_TRAINING_IMAGES, dtype=torch.int64, device=device)
        batch = torch.rand(_TRAINING_IMAGES, *served.spec.shape, device=device)
        learn = torch.enable_grad()(
            lambda: _gradients(plain_attention(witness.to(device)), batch, labels, own)
        )
        training = own.epochs * _seconds(learn) * _IMAGES / _TRAINING_IMAGES
        alone = training / own.epochs * 2 / (3 + own.steps)  # a step's share of the passes in training
    scan += forward * settings.witness.enabled

    sizes = {name: int((split.test_splits == name).sum()) for name in (CALIBRATION, FIT, EVALUATION)}
    attack, targets = settings.attack, sizes[FIT] + sizes[EVALUATION]
    attacked = {name: min(attack.of(name).images or targets, targets) for name in attack.names}
    steps = {"fgsm": 1, "pgd": attack.pgd.steps, "cw": attack.cw.steps * attack.cw.searches}
    steps |= {name: int(extra.options.get("steps", 10)) for name, extra in attack.extra.items()}
    stored = len(split.test) + sum(attacked.values())
    fitting = (
        _OVERHEAD_SECONDS
        + forward * (len(split.test) + 2 * len(split.train))
        + step * sum(count * steps[name] for name, count in attacked.items())
        + (scan + _SECONDS_A_PHOTO) * (stored + MOST_COPIES * sizes[FIT])
    )
    adaptive = settings.adaptive
    images = min(adaptive.images or targets, sizes[EVALUATION]) * adaptive.restarts
    each = (
        adaptive.queries * scan if name == "gradient_free" else adaptive.steps * step * scan / forward
        for name in adaptive.attacks
    )
    judging = images * sum(each) + scan * (
        len(adaptive.attacks) * sizes[FIT] + PHOTO_SCANS * min(MOST_PHOTOS, sizes[EVALUATION])
    )
    # The attackers of OTHER_ATTACKERS, of whom the one with the source first builds a detector.
    on_witness = adaptive.steps * 2 if witness else adaptive.random_steps
    judging += images * (on_witness * alone * 4 + adaptive.steps * step * scan / forward * 3)
    judging += (sizes[CALIBRATION] + sizes[FIT]) * training + sizes[EVALUATION] * MOST_COPIES * scan
    last = rounds(adaptive, len(served.spec.classes)) if adaptive.attacks_survivors else []
    survivor = sum(each.targets * each.steps for each in last) * (alone or step * scan / forward)
    sparse = attack.sparse
    judging += (
        len(sparse.norms) * min(sparse.images or targets, sizes[EVALUATION]) * (sparse.steps * step + scan)
    )
    return Estimate(training * len(split.train), fitting, judging, survivor)


def _gradients(
    witness: Classifier, images: torch.Tensor, labels: torch.Tensor, own: WitnessSettings
) -> torch.Tensor:
    loss = batch_loss(witness, images, labels, own.eps, own.steps, is_new=False)
    loss.backward()
    return loss


@torch.no_grad()
def _seconds(work: Callable[[], torch.Tensor]) -> float:
    """Return the seconds that `work` takes per image. It runs twice: the first call prepares kernels."""
    work().cpu()
    start = time.perf_counter()
    work().cpu()
    return (time.perf_counter() - start) / _IMAGES
