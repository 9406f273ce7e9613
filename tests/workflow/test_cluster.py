"""The heavy stages and the scan on a real Ray cluster of two workers, against the local path."""

import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from bater.attacks import runner
from bater.cli.main import main
from bater.core import cluster
from bater.core.errors import InputError
from bater.models.factory import call_factory
from tests.workflow.project import TINY, Project, call

pytestmark = pytest.mark.workflow

SHARDED = ("attack", "references", "sample", "features")


@pytest.fixture(scope="module")
def two_workers():
    ray = pytest.importorskip("ray", reason="needs the extra `cluster`")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2}')
        patch.setenv("OMP_NUM_THREADS", "1")
        yield
        ray.shutdown()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """On one thread, as each worker is: more threads may round otherwise."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    project = Project.create(tmp_path_factory.mktemp("local"), TINY | {"device": "cpu"})
    for stage in project.stages():
        if stage.name.startswith(("check", "prepare", "train", "witness", "randomise", *SHARDED, "fit")):
            call(stage, project.settings, project.root)
    yield project
    torch.set_num_threads(threads)


@pytest.fixture
def remote(two_workers, local, tmp_path, monkeypatch):
    monkeypatch.setenv(cluster.VARIABLE, "local")
    return local.copy(tmp_path / "remote")


def assert_rerun_gives_the_same_bytes(stage, remote, local):
    paths = [
        path
        for out in stage.outs
        for path in (local.root / out.def_path, *local.root.glob(f"{out.def_path}/*"))
    ]
    outs = [path.relative_to(local.root) for path in paths if path.is_file()]
    for out in outs:
        (remote.root / out).unlink()
    call(stage, remote.settings, remote.root)
    assert [out for out in outs if (remote.root / out).read_bytes() != (local.root / out).read_bytes()] == []


def test_each_sharded_stage_writes_the_same_bytes(remote, local):
    for stage in remote.stages():
        if stage.name.startswith(SHARDED):
            assert_rerun_gives_the_same_bytes(stage, remote, local)


def test_a_worker_that_is_killed_halfway_loses_no_row(remote, local, tmp_path, monkeypatch):
    def with_one_death(work, shards, on_gpu):
        def dying(shard):
            number = shard[0]
            (tmp_path / f"shard-{number}-{os.getpid()}").touch()
            if number == 9 and len(list(tmp_path.glob("shard-9-*"))) == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            return work(shard)

        return cluster.in_order(dying, shards, on_gpu)

    monkeypatch.setattr(runner, "in_order", with_one_death)
    (stage,) = (stage for stage in remote.stages() if stage.name == "attack@pgd")
    assert_rerun_gives_the_same_bytes(stage, remote, local)
    workers = {int(path.name.split("-")[2]) for path in tmp_path.glob("shard-*")}
    assert len(list(tmp_path.glob("shard-9-*"))) == 2
    assert len(workers - {os.getpid()}) == len(workers) >= 2


def test_a_scan_prints_the_same_table(remote, monkeypatch, capfd):
    monkeypatch.chdir(remote.root)
    Path("photos").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (300, 9, 9), np.uint8)):
        Image.fromarray(pixels).save(f"photos/{number}.png")
    Path("photos/broken.png").write_text("no picture")
    command = ["scan", "photos", "data/images/pgd.parquet", "--device", "cpu"]
    on_cluster = main(command), capfd.readouterr().out
    monkeypatch.delenv(cluster.VARIABLE)
    assert on_cluster == (main(command), capfd.readouterr().out)
    assert (on_cluster[0], on_cluster[1].count(".png"), on_cluster[1].count("pgd.parquet#")) == (3, 301, 300)


def test_workers_are_sent_the_files_that_a_factory_imports(two_workers, tmp_path, monkeypatch):
    files = {
        "factory.py": "from beside import Doubling\nbuild = Doubling",
        "beside.py": "import torch\nfrom packaged.inner import twice\nfrom bare.inner import ONE\n"
        "class Doubling(torch.nn.Module):\n    def forward(self, x): return twice(x) + ONE()",
        "packaged/__init__.py": "",
        "packaged/inner.py": "def twice(x): return 2 * x",
        "bare/inner.py": "def ONE(): return 1",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv(cluster.VARIABLE, "local")
    network = call_factory(tmp_path / "factory.py", "build", None)
    assert list(cluster.in_order(network, [1, 2], on_gpu=False)) == [3, 5]


def test_workers_are_sent_the_whole_library(remote):
    def has_it(shard):
        return any(Path(each, "bater/detectors").is_dir() for each in sys.path if "py_modules" in each)

    assert next(cluster.in_order(has_it, [0], on_gpu=False))


def test_a_workers_complaint_arrives_as_it_was_made(remote):
    def refusing(shard):
        raise InputError(f"shard {shard} is bad")

    with pytest.raises(InputError, match=r"^shard 0 is bad$"):
        list(cluster.in_order(refusing, range(3), on_gpu=False))


def test_without_ray_the_extra_is_named(monkeypatch):
    monkeypatch.setenv(cluster.VARIABLE, "local")
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"bater\[cluster\]"):
        cluster.in_order(abs, [1], on_gpu=False)


def test_a_head_that_is_down_is_named(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(cluster.VARIABLE, f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(InputError, match="Ray cannot use it"):
            cluster.in_order(abs, [1], on_gpu=False)
