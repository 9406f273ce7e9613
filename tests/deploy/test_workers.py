"""Several workers, a new detector without a restart, and a container's CPU quota."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bater
from bater.core import cores
from bater.deploy.server.running import on_sighup
from tests.deploy.serving import PATIENCE, in_process, in_thread, png
from tests.detectors.tiny import pictures

IMAGES = pictures(12)


def test_two_workers_scan_at_once_and_share_one_monitor(detector_folder, monkeypatch):
    detector, both = bater.load(detector_folder), threading.Barrier(2, timeout=PATIENCE)
    real = detector.scan
    with in_thread(detector, workers=2) as client, ThreadPoolExecutor(2) as clients:
        monkeypatch.setattr(detector, "scan", lambda images: (both.wait(), real(images))[1])
        answers = [each for _ in range(2) for each in clients.map(client.scan, [png(IMAGES[0])] * 2)]
        assert client.metric("bater_near_duplicates_total") == 2
    assert [answer["results"][0]["score"] for _, answer in answers] == pytest.approx(
        [real(IMAGES[:1]).score[0]] * 4
    )


@pytest.mark.slow
def test_sighup_loads_the_new_detector_and_drops_no_request(detector_folder, tmp_path):
    folder = shutil.copytree(detector_folder, tmp_path / "detector")
    old, done = bater.load(folder), threading.Event()
    new = bater.load(folder).recalibrate(pictures(40, seed=5), known_clean=True)
    expected = [each.scan(IMAGES[:1]).p_value[0] for each in (old, new)]
    assert expected[0] != expected[1]
    with in_process(folder, "--workers", "2") as client, ThreadPoolExecutor(2) as clients:

        def p_value():
            status, answer = client.scan(png(IMAGES[0]))
            assert status == 200
            return answer["results"][0]["p_value"]

        def until_done():
            return {p_value() for _ in iter(done.is_set, True)}

        def reloaded():
            client.process.send_signal(signal.SIGHUP)
            return next(line for line in client.process.stderr if "oaded" in line)

        seen = [clients.submit(until_done) for _ in range(2)]
        try:
            (folder / "draws.safetensors").write_bytes(b"cut short")
            assert "the old one stays" in reloaded()
            assert p_value() == expected[0]
            new.save(folder)
            assert "WARNING Loaded" in reloaded()
            assert p_value() == expected[1]
        finally:
            done.set()
        assert set().union(*(each.result() for each in seen)) <= set(expected)


def test_sighup_is_answered_though_it_comes_while_a_request_holds_the_executors_lock():
    class Interrupted(ThreadPoolExecutor):
        def _adjust_thread_count(self):  # `submit` calls this with the lock that all executors share
            signal.raise_signal(signal.SIGHUP)
            super()._adjust_thread_count()

    callers = []
    with on_sighup(lambda: callers.append(threading.current_thread())), Interrupted() as pool:
        assert [pool.submit(abs, -n).result() for n in (1, 2)] == [1, 2]
    assert len(callers) == 2
    assert threading.current_thread() not in callers


def test_the_cores_are_those_of_the_quota_unless_openmp_is_told(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert cores.usable_cores() == 3
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda count: 1)
    assert cores.usable_cores() == 1
