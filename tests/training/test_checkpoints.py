import copy

import pytest
import torch

from bater.settings import TrainSettings
from bater.training import elbo
from bater.training.checkpoints import Checkpoints
from bater.training.elbo import train
from tests.models.small import SHAPE, Residual, assert_same, image_table, snapshot, wrap

PARTS = [{"kind": "generator"}, {"kind": "many_step", "steps": 2, "noise": 0.1}]
SETTINGS = TrainSettings.model_validate(
    {"epochs": 3, "batch_size": 8, "shift": 1, "channel": {"kind": "mixture", "parts": PARTS}}
)
HARDENING = {"optimiser": "muon", "averaging": 0.3, "validation": 4}
STEPS, KILLED_AT = 12, 6


class KilledError(Exception):
    pass


@pytest.fixture(params=[{}, HARDENING], ids=["plain", "hardening"])
def run(request, tmp_path, monkeypatch):
    """Trains a copy of one network. Returns its weights, its curve and how many steps that took."""
    pixels = torch.randint(256, (32, *SHAPE), dtype=torch.uint8)
    data, start = image_table(tmp_path / "train", pixels, torch.arange(32) % 3), wrap(Residual())
    batch_loss = elbo.batch_loss

    def run(identity="same", kill_at=None):
        steps = []

        def counted(*arguments):
            if len(steps) == kill_at:
                raise KilledError
            steps.append(1)
            return batch_loss(*arguments)

        monkeypatch.setattr(elbo, "batch_loss", counted)
        network, checkpoints = copy.deepcopy(start), Checkpoints(tmp_path / "checkpoint", identity, 0)
        curve = train(network, data, SETTINGS.model_copy(update=request.param), 0, checkpoints=checkpoints)
        checkpoints.discard()
        return snapshot(network), curve, len(steps)

    return run


@pytest.mark.parametrize("damage", ["none", "other settings", "truncated"])
def test_a_killed_training_ends_on_the_same_bits_and_resumes_only_from_a_sound_checkpoint(
    damage, run, tmp_path
):
    weights, curve, _ = run()
    with pytest.raises(KilledError):
        run("other" if damage == "other settings" else "same", KILLED_AT)
    if damage == "truncated":
        (tmp_path / "checkpoint").write_bytes((tmp_path / "checkpoint").read_bytes()[:-9])
    resumed_weights, resumed_curve, steps = run()
    assert steps == (STEPS - KILLED_AT if damage == "none" else STEPS)
    assert_same(resumed_weights, weights)
    assert resumed_curve.equals(curve)
