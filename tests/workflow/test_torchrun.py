"""Training in two processes with gloo, against one."""

import json

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from bater.training.distributed import ProcessGroup
from tests.workflow.project import TINY, Project, call


@pytest.mark.workflow
def test_two_processes_train_the_network_that_one_does(tmp_path):
    # Batches of 33 split unevenly, and the last, of 3, is too small to split.
    few_steps = {"device": "cpu", "train.epochs": 2, "train.batch_size": 33, "data.train_limit": 201}
    alone = Project.create(tmp_path / "alone", TINY | few_steps | {"train.shift": 1, "train.lr": 0.001})
    fingerprint, check, prepare, train = alone.stages()[:4]
    for stage in (fingerprint, check, prepare):
        call(stage, alone.settings, alone.root)
    team = alone.copy(tmp_path / "team")
    call(train, alone.settings, alone.root)
    launch = ["torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    printed = team.run(*launch, "--local-addr=127.0.0.1", "-m", "bater", "stage", "train")
    assert "warn" not in printed.lower()

    for file in ("means", "log_stds"):
        ours, theirs = (load_file(each.root / f"models/network/{file}.safetensors") for each in (team, alone))
        assert_close(ours, theirs, rtol=0, atol=1e-4)
    curves = [json.loads((each.root / "reports/plots/training.json").read_text()) for each in (team, alone)]
    assert_close(*([point["value"] for point in curve["points"]] for curve in curves), rtol=0, atol=1e-3)
    team.run("dvc", "commit", "--force", "fingerprint", "check", "prepare", "train")
    assert team.stages_run_by("repro", "train") == set()


@pytest.mark.parametrize(("count", "size"), [(33, 2), (3, 2), (128, 3), (8, 4), (5, 1)])
def test_the_weighted_parts_average_to_the_batchs_mean(count, size):
    values = [number**2 for number in range(count)]
    parts = [ProcessGroup(rank, size).part(count) for rank in range(size)]
    means = [weight * sum(values[rows]) / len(values[rows]) for rows, weight in parts]
    assert sum(means) / size == pytest.approx(sum(values) / count)
    assert min(len(values[rows]) for rows, _ in parts) >= 2


def test_a_parameter_that_takes_no_part_does_not_stall_the_group():
    class Partly(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.unused = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))

        def forward(self, scale):
            return (scale * self.used.sum(),)

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        losses = ProcessGroup(0, 2).synchronised(module := Partly())
        for scale in (1, 2):
            losses(scale)[0].backward()
    finally:
        torch.distributed.destroy_process_group()
    assert (module.used.grad.tolist(), module.unused.grad.tolist()) == ([3, 3], [0, 0])
