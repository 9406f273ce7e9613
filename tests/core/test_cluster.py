"""What a cluster's worker receives of work that lies on another GPU than its own."""

import pickle

import pytest
import torch

from bater.core.cluster import OnWorkersGpu
from tests.pretend_gpu import GPU, on_gpu, pretend_gpu

SECOND = torch.device("cuda:1")


def test_tensors_and_devices_arrive_on_the_workers_only_gpu():
    cloudpickle = pytest.importorskip("ray.cloudpickle", reason="needs the extra `cluster`")
    with pretend_gpu():
        layer = torch.nn.Linear(2, 2).to(SECOND)
        layer.tied = layer.weight
        device, images, on_cpu = SECOND, torch.rand(1, 2).to(SECOND), torch.ones(2)
        sent = cloudpickle.dumps(OnWorkersGpu((lambda: (device, layer, on_cpu), images)))
        work, shard = pickle.loads(sent)
        their_device, their_layer, their_cpu = work()
        assert b"cuda:1" not in sent
        assert their_device == GPU
        assert [on_gpu(each) for each in (their_layer.weight, shard, their_cpu)] == [True, True, False]
        assert their_layer.tied is their_layer.weight
        assert torch.equal(their_layer(shard), layer(images))
