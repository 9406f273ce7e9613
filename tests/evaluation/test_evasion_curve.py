import numpy as np
import pandas as pd
import torch

from bater.attacks.adaptive.attempts import evasion_table
from bater.attacks.adaptive.search import adaptive_attack
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.evaluation.evasion import read_attempts
from bater.evaluation.evasion_curve import evasion_by_fpr
from bater.settings import Settings
from bater.studies.defences.predictive import MarginAlarm
from tests.detectors.halfspace import NORMAL, at_distances, halfspace
from tests.models.small import CPU, image_table

EPS = 5 / 255


def test_the_curve_is_the_closed_forms_on_a_linear_classifier(tmp_path):
    distances = torch.tensor(np.random.default_rng(0).uniform(-0.2, 0.2, 260))
    pixels, labels, network = (
        (255 * at_distances(distances)).round().byte(),
        (distances > 0).long(),
        halfspace(),
    )
    clean = image_table(
        tmp_path / "clean", pixels, labels, [CALIBRATION] * 199 + [FIT] * 11 + [EVALUATION] * 50
    )
    alarm = MarginAlarm(network, clean, 0.05, CPU)
    alarm._classes = ["a", "b"]
    settings = Settings(
        attack={"eps": EPS}, adaptive={"attacks": ["selective"], "restarts": 1, "long_steps": 10}
    )
    attack = adaptive_attack("selective", settings.adaptive, alarm, clean)
    evasion_table(attack, 0, settings.attack, alarm, clean, 0, tmp_path / "found")
    earlier = read_attempts({"selective": tmp_path / "found"})

    curve = evasion_by_fpr(alarm, clean, earlier, earlier[:0], settings, 0.4)
    towards = (1 - 2 * labels[-50:]).view(-1, 1, 1, 1) * NORMAL.sign()
    worst = alarm.scan(pixels[-50:] / 255 + EPS * towards)
    expected = [
        ((worst.label != labels[-50:].numpy()) & (worst.p_value > fpr + 1e-9)).mean() for fpr in curve["fpr"]
    ]
    pd.testing.assert_series_equal(curve["evasion"], pd.Series(expected, name="evasion"))
    assert curve["evasion"].iloc[0] > curve["evasion"].iloc[-1] + 0.2
    assert curve.set_index("fpr")["evasion"][0.05] == earlier["evaded"].mean()
