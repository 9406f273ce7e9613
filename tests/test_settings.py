import argparse
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml

from bater.core.errors import InputError
from bater.settings import Settings, parse_settings
from bater.workflow import presets

ROOT = Path(__file__).parents[1]
LIKELIHOOD = {"objective": "channel_likelihood", "channel_draws": 2}


def dotted(values, prefix=""):
    for key, value in values.items():
        yield from dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [f"{prefix}{key}"]


def test_every_parameter_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", (ROOT / "docs/parameters.md").read_text()))
    assert set(dotted(Settings().model_dump())) <= documented


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sample": {"pases": 4}}, "sample.pases is not a parameter. Did you mean 'passes'?"),
        ({"atack": {}}, "atack is not a parameter. Did you mean 'attack'?"),
        ({"attack": {"cw": {"step": 3}}}, "attack.cw.step is not a parameter."),
        ({"sample": {"passes": 0}}, "sample.passes: "),
        ({"sample": {"passes": 2.5}}, "sample.passes: "),
        ({"sample": {"passes": True}}, "sample.passes: "),
        ({"attack": {"eps": -0.1}}, "attack.eps: "),
        ({"attack": {"eps": 8}}, "attack.eps: "),
        ({"attack": {"eps": "0,3"}}, "attack.eps: "),
        ({"attack": {"eps": "8/0"}}, "attack.eps: '8/0' is neither a number nor a fraction"),
        ({"attack": {"eps": "255/8"}}, "attack.eps: "),
        ({"train": {"lr": "inf/2"}}, "train.lr: "),
        ({"experiments": {"evasion_eps": ["255/8"]}}, "experiments.evasion_eps.0"),
        ({"train": {"lr": float("nan")}}, "train.lr: "),
        ({"detector": {"fpr": 5}}, "detector.fpr: "),
        ({"detector": {"layers": []}}, "detector.layers: name at least one layer"),
        ({"features": {"reduce": "max"}}, "features.reduce: "),
        ({"model": {"mean": [0.5]}}, "model.mean and model.std"),
        (
            {"experiments": {"audits": ["cw"]}, "detector": {"rules": "clean_only"}},
            "experiments.audits changes rows of attacks",
        ),
        ({"detector": {"corruptions": ["blurr"]}}, "detector.corruptions.0"),
        ({"detector": {"corruptions": ["blur", "blur"]}}, "list each value once"),
        ({"train": {**LIKELIHOOD, "channel": {"kind": "many_step"}}}, "if the threat model sees the label"),
        (
            {"train": {**LIKELIHOOD, "channel": {"kind": "mixture", "parts": [{}, {"kind": "generator"}]}}},
            "if the threat model sees the label",
        ),
        (
            {
                "train": LIKELIHOOD,
                "defences": {"compare": {"a": {"train": {"channel": {"kind": "one_step"}}}}},
            },
            "defences.compare.a.train, on top of train: the objective channel_likelihood is no likelihood",
        ),
        ({"train": {"objective": "channel_likelihood"}}, "Raise channel_draws"),
        ({"train": {"channel": {"kind": "gaussian"}}}, "train.channel: a gaussian threat model needs noise"),
        ({"train": {"channel": {"kind": "many_step", "eps": 8}}}, "eps is at most 1"),
        ({"train": {"channel": {"kind": "mixture"}}}, "lists its threat models under parts"),
        ({"defences": {"compare": {"a": {"stored": 5}}}}, "stored is for predict: onpure or offpure"),
        ({"train": {"channel": {"kind": "one_step", "norm": "l2"}}}, "with the norm l2, set eps"),
        ({"train": {"channel": {"eps": 0.1}}}, "eps does nothing in the kind identity"),
        ({"train": {"channel": {"kind": "mixture", "norm": "l2", "parts": [{}]}}}, "Set it in each part"),
        ({"train": {"channel": "many_step"}}, "train.channel: write it as {KEY: VALUE}"),
        ({"defences": {"compare": {"a": {"predict": "onpure", "stored": 10**8}}}}, "the limit is 2 GB"),
        ({"experiments": {"audits": ["pdg-12"]}}, "names 'pdg', which is no attack. Did you mean 'pgd'?"),
        ({"defences": {"compare": {"a b": {}}}}, "a name takes lower-case letters"),
        ({"adaptive": {"transfer_from": ["twin"]}}, "Describe that network under defences.compare"),
        ({"detector": {"rules": "clean_only", "refit": {"rounds": 1}}}, "detector.refit fits on attacks"),
    ],
)
def test_a_bad_value_is_named(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_settings(values)


def test_a_key_that_is_left_out_has_the_value_that_a_new_project_shows_but_adds_no_witness():
    shown = presets.values(presets.BASE)
    shown["witness"]["name"] = "none"  # a released params.yaml has no such section, and keeps its meaning
    shown["adaptive"].update(attacks=shown["adaptive"]["attacks"][1:], images=100)
    assert parse_settings({}) == parse_settings(shown)
    assert parse_settings({"train": {"epochs": 3}}).train.deviations == "auto"


@pytest.mark.parametrize(
    ("given", "expected"), [({}, 4 / 255), ({"eps": "auto"}, 4 / 255), ({"eps": 0.3}, 0.3)]
)
def test_a_threat_model_follows_attack_eps_unless_it_has_its_own(given, expected):
    channel = {"kind": "many_step", **given}
    mixture = {"kind": "mixture", "parts": [{}, channel]}
    compare = {
        "mixed": {"train": {"channel": mixture}},
        "pure": {"predict": "onpure", "channel": channel | {"noise": 0.1}},
        "plain": {},
    }
    settings = parse_settings(
        {"attack": {"eps": "4/255"}, "train": {"channel": channel}, "defences": {"compare": compare}}
    )
    mixed, pure, plain = settings.defences.compare.values()
    assert settings.train.channel.eps == mixed.train.channel.parts[1].eps == pure.channel.eps == expected
    assert not plain.trains


def test_values_are_taken_as_people_type_them():
    typed = {
        "data": {"path": None, "size": 32, "classes": [3, "x"]},
        "attack": {"eps": 0},
        "detector": {"layers": "a"},
    }
    settings = parse_settings(typed)
    assert (settings.data.path, settings.data.shape, settings.data.classes) == ("", (1, 32, 32), ["3", "x"])
    assert (settings.attack.eps, settings.detector.layers) == (0, ["a"])


def test_every_real_number_may_be_a_fraction():
    def as_fractions(value):
        if isinstance(value, dict):
            return {key: as_fractions(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(as_fractions, value))
        return f"{value * 4} / 4" if isinstance(value, float) else value

    values = load_yaml(ROOT / "params.yaml")
    values["model"] |= {"mean": [0.5], "std": [0.25]}
    values["attack"]["extra"] = {"a": {"foolbox": "L2PGD", "eps": 0.5, "options": {"abs_stepsize": 0.1}}}
    assert as_fractions(values) != values
    assert parse_settings(as_fractions(values)) == parse_settings(values)


def test_dvc_sets_fractions_and_one_that_names_a_stage_keeps_its_spelling(tmp_path):
    params = shutil.copy(ROOT / "params.yaml", tmp_path)
    apply_overrides(
        params, ["attack.eps=8/255", "defences.eps=[1/2,1]", "experiments.evasion_eps=[0.5/255,1]"]
    )
    settings = parse_settings(load_yaml(params))
    assert (settings.attack.eps, settings.defences.eps) == (8 / 255, [0.5, 1])
    assert settings.experiments.evasion_eps == ["0.5/255", 1]


@pytest.mark.parametrize(("command", "others"), [("init", ["new"]), ("recalibrate", ["in", "--out", "new"])])
def test_a_flag_takes_a_fraction(command, others):
    import_module(f"bater.cli.{command}").add_arguments(parser := argparse.ArgumentParser())
    assert parser.parse_args([*others, "--fpr", "1/200"]).fpr == 0.005
