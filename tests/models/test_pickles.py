"""Files that `torch.save` wrote: their weights are read, and no code is run."""

import argparse
import collections
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

from bater.core.errors import InputError
from bater.models.weights import read_weights

NETWORK = torch.nn.Linear(20, 3)
STATE = NETWORK.state_dict()


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def read(content, tmp_path, **options):
    torch.save(content, tmp_path / "last.CKPT", **options)
    return read_weights(tmp_path / "last.CKPT")


@pytest.mark.parametrize(
    "content",
    [
        STATE,
        dict(NETWORK.named_parameters()),
        {"model": STATE, "version": torch.__version__, "best": {"accuracy": torch.ones(1)}, 3: "epoch"},
        {
            "epoch": 3,
            "model": STATE,
            "optimizer": {"state": {"step": torch.ones(1)}},
            "best": np.float64(0.9),
        },
        {"run": {"net": STATE}, "args": argparse.Namespace(data=Path("x"), mean=np.ones(3))},
        {"state_dict": STATE, "history": collections.defaultdict(list, a=[1]), "loss": torch.nn.L1Loss()},
    ],
)
def test_the_weights_are_found_among_what_a_training_script_saves(content, tmp_path):
    torch.testing.assert_close(read(content, tmp_path), dict(STATE))


def test_a_lightning_checkpoint_needs_no_lightning(tmp_path, monkeypatch):
    kind = type("AttributeDict", (dict,), {"__module__": "lightning_fabric"})
    content = {"pytorch-lightning_version": "2", "state_dict": STATE, "other": {"a": torch.ones(1)}}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lightning_fabric", types.SimpleNamespace(AttributeDict=kind))
        torch.save(content | {"hyper_parameters": kind(lr=1, depth=2)}, tmp_path / "last.ckpt")
    torch.testing.assert_close(read_weights(tmp_path / "last.ckpt"), dict(STATE))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_that_would_run_code_is_refused_and_nothing_runs(zipped, tmp_path):
    with pytest.raises(InputError, match="Nothing was run"):
        read(
            {"model": STATE, "x": MakesFolder(tmp_path / "ran")},
            tmp_path,
            _use_new_zipfile_serialization=zipped,
        )
    assert not (tmp_path / "ran").exists()
    torch.load(tmp_path / "last.CKPT", weights_only=False)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (NETWORK, r"would run code.*Linear"),
        ({"state_dict": STATE, "state_dict_ema": STATE}, "several sets of weights.*state_dict_ema"),
        ([1, 2], "no state dict"),
    ],
)
def test_other_files_are_refused_with_the_cause(content, said, tmp_path):
    with pytest.raises(InputError, match=said):
        read(content, tmp_path)
