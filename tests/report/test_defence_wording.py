import pytest

from bater.report.defence_wording import describe
from bater.settings.defences import DefenceSettings
from bater.settings.training import TrainSettings


@pytest.mark.parametrize(
    ("objective", "text"),
    [
        ("surrogate", "the mean log-likelihood"),
        ("channel_likelihood", "the log of the label's mean likelihood"),
    ],
)
def test_the_objective_is_spelt_out(objective, text):
    threat_model = {"kind": "many_step", "eps": 0.3, "steps": 6, "sees_label": False}
    train = TrainSettings.model_validate(
        {"objective": objective, "channel_draws": 2, "channel": threat_model}
    )
    found = describe(DefenceSettings(), train, deterministic=True)
    assert found.startswith("Deterministic baseline trained on 6-step PGD at L∞ 0.3")
    assert f"maximising {text}" in found


def test_plain_training_names_no_objective():
    assert describe(DefenceSettings(), TrainSettings(), False) == "Network trained on clean images."
