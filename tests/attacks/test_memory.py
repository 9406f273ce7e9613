"""The batches that attacks get, and the memory that attacks and training hold for the backward pass."""

import weakref
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from bater.attacks import runner
from bater.attacks import runner as memory
from bater.attacks.adaptive.attack import Guides
from bater.attacks.adaptive.attempts import EvasionAttack, Found, attempts
from bater.attacks.ball import Ball
from bater.attacks.gradients import gradient_at
from bater.attacks.standard.attack import AttackTarget
from bater.attacks.standard.run import attack_table
from bater.data.originals import file_column, originals, preprocess_photos
from bater.data.store import EVALUATION, FILE, FIT, ImageInfo, ImageTable, pixel_column, write_images
from bater.models.architectures import ARCHITECTURES
from bater.settings import AttackSettings, Preprocessing, parse_settings
from bater.training.elbo import batch_loss
from bater.training.threat_models.kinds import build_threat_model
from bater.workflow import presets
from tests.attacks.adaptive.tables import tiny_table
from tests.detectors.tiny import build_detector, floats, pictures
from tests.models.small import CLASSES, CPU, SHAPE, Residual, wrap

STEPS = Preprocessing(resize=[9], crop=[8, 8], interpolation="bicubic")


@contextmanager
def peak_bytes():
    """Yield a list whose one entry becomes the most bytes of new tensors that were alive at once."""
    alive, peak = weakref.WeakKeyDictionary(), [0]

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            given = [each.untyped_storage() for each in args if isinstance(each, torch.Tensor)]
            for each in result if isinstance(result, tuple | list) else [result]:
                if isinstance(each, torch.Tensor) and each.untyped_storage() not in given:
                    alive[each.untyped_storage()] = each.untyped_storage().nbytes()
            peak[0] = max(peak[0], sum(alive.values()))
            return result

    with Counting():
        yield peak


@pytest.mark.parametrize("name", ["cifar10", "cifar10-hardened-gpu"])
def test_the_gpu_presets_fit_12_gb(name):
    """Fake tensors have sizes and no values, so the whole network and batch cost nothing."""
    settings, shape = parse_settings(presets.values(name)), (3, 32, 32)
    train = settings.train
    with FakeTensorMode():
        network = wrap(ARCHITECTURES[settings.model.name](shape, 3, settings.model.width), shape=shape)
        graph = memory.graph_bytes(network.classifier, shape, CPU)
        count = memory.fitting_images(settings.attack.batch_size, graph, shape)
        target = AttackTarget(network, settings.attack.fgsm.draws)
        with peak_bytes() as attacking:
            gradient_at(lambda images: target(images)[:, 0], torch.rand(count, *shape))

        threat = build_threat_model(train.channel.model_copy(update={"steps": 2}), network.spec)
        batch = torch.rand(train.batch_size, *shape), torch.zeros(train.batch_size, dtype=torch.long)
        with peak_bytes() as training:
            with torch.autocast("cpu", torch.bfloat16, enabled=train.mixed_precision):
                loss, _ = batch_loss(network.train().requires_grad_(), threat, *batch, train)
            (loss + network.kl({}, train.prior_std)).backward()
    # The weights, two moments of the optimiser, their running average and the best epoch.
    state = 5 * sum(weight.nbytes for weight in network.parameters())
    assert attacking[0] == pytest.approx(count * graph, rel=0.15)  # one draw's graph, of eight
    assert max(attacking[0], training[0]) + state < 10e9


def test_one_draw_at_a_time_gives_the_gradient_of_all_at_once_and_leaves_the_same_random_state(monkeypatch):
    network, images, calls = wrap(Residual(), -1.0), torch.rand(5, *SHAPE), []
    network.register_forward_pre_hook(lambda *_: calls.append(None))

    def found():
        torch.manual_seed(1)
        return gradient_at(lambda point: AttackTarget(network, 3)(point)[:, 0], images), torch.rand(1)

    at_once = found()
    assert len(calls) == 3  # what fits is not computed twice
    monkeypatch.setattr(memory, "BATCH_BYTES", 1)
    torch.testing.assert_close(found(), at_once)
    assert len(calls) == 3 + 6


def test_an_adaptive_attack_gets_as_many_images_as_the_detectors_whole_graph_allows(tmp_path, monkeypatch):
    detector, sizes = build_detector(method="combined"), []
    clean = tiny_table(tmp_path / "clean", pictures(24), np.arange(24) % 3, np.array([EVALUATION] * 24))
    with peak_bytes() as of_eight:
        gradient_at(detector.score, floats(pictures(8)))
    monkeypatch.setattr(memory, "BATCH_BYTES", of_eight[0])

    def run(ball, labels, on_step):
        sizes.append(len(labels))
        return Found(ball.clean, labels)

    list(attempts(EvasionAttack("idle", run), AttackSettings(), detector, clean, np.ones(24, bool), 0))
    assert sum(sizes) == 24
    assert 4 <= max(sizes) <= 16


def photo_table(path, sizes):
    rng = np.random.default_rng(0)
    photos = [rng.integers(256, size=(3, *size), dtype=np.uint8) for size in sizes]
    columns = {
        "source": range(len(sizes)),
        "side": [FIT] + [EVALUATION] * (len(sizes) - 1),
        "label": np.arange(len(sizes)) % 3,
        FILE: file_column(photos),
        "pixels": pixel_column(preprocess_photos(photos, STEPS)),
    }
    write_images(path, [pa.table(columns)], ImageInfo("photos", CLASSES, (3, 8, 8), preprocessing=STEPS))
    return ImageTable(path), photos


def test_photos_are_batched_by_size_and_by_pixels_and_stored_in_order(tmp_path, monkeypatch):
    clean, photos = photo_table(tmp_path / "clean", [(12, 16), (16, 12), (60, 80)] * 6 + [(130, 90)])
    body, batches = nn.Sequential(nn.Flatten(), nn.Linear(192, 3)), []
    network = wrap(body, mode="unchanged", shape=(3, 8, 8), preprocessing=STEPS)
    convert = runner.to_unit_range
    monkeypatch.setattr(
        runner, "to_unit_range", lambda given, to: batches.append(given.shape) or convert(given, to)
    )
    monkeypatch.setattr(memory, "BATCH_BYTES", 5_000_000)  # two photos of 60 x 80, and none of 130 x 90
    attack_table("fgsm", AttackSettings(eps=4 / 255, batch_size=8), network, clean, 0, tmp_path / "out")
    assert batches == [(6, 3, 12, 16), (6, 3, 16, 12), *[(2, 3, 60, 80)] * 3, (1, 3, 130, 90)]

    out = ImageTable(tmp_path / "out")
    attacked = list(originals(out.read()))
    assert out.column("source").tolist() == list(range(19))
    assert [np.abs(a.astype(int) - b).max() for a, b in zip(attacked, photos, strict=True)] == [4] * 19
    np.testing.assert_array_equal(out.pixels(out.read()), preprocess_photos(attacked, STEPS))


def test_large_photos_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    clean, _ = photo_table(tmp_path / "clean", [(100, 100)] * 7)
    monkeypatch.setattr("bater.data.store.PHOTO_BYTES", 70_000)  # a file has a little over 30,000
    shards = runner.AttackRunner(clean, AttackSettings(), 0, CPU).batches(
        lambda images, labels: (images, {}), torch.sin, np.ones(7, bool), "idle"
    )
    assert [len(shard) for shard in shards] == [3, 3, 1]
    assert [len(rows) for rows in clean.batches(7, files=False)] == [7]


def test_only_the_chosen_guide_is_enlarged_to_a_photos_size():
    guides = Guides(torch.linspace(0, 1, 101).view(-1, 1, 1, 1).repeat(1, 3, 8, 8), torch.zeros(101).long())
    ball = Ball(torch.full((1, 3, 90, 120), 0.3), 0.004)
    with peak_bytes() as peak:
        found = guides.near(ball, torch.zeros(1).long(), among=1)
    torch.testing.assert_close(found, ball.clean)
    assert peak[0] < 10 * ball.clean.nbytes
