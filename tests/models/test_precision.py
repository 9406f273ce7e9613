"""PyTorch's precision flags, which can be set and read without a GPU."""

import os
import pickle
import sys
import threading
import traceback

import pytest
import torch
from torch import backends

import bater
from bater.models.precision import fast_kernels, repeatable_kernels
from tests.detectors.tiny import pictures

CPU, GPU = torch.device("cpu"), torch.device("cuda")
OPERATIONS = {
    GPU: [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn],
    CPU: [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn],
}
HOSTS = {
    "untouched": lambda: None,
    "all tf32": lambda: setattr(backends, "fp32_precision", "tf32"),
    "all ieee": lambda: setattr(backends, "fp32_precision", "ieee"),
    "all bf16": lambda: setattr(backends, "fp32_precision", "bf16"),
    "cudnn": lambda: setattr(backends.cudnn, "fp32_precision", "tf32"),
    "conv": lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
    "matmul": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "older matmul": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "older cudnn": lambda: setattr(backends.cudnn, "allow_tf32", False),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "benchmark": lambda: setattr(backends.cudnn, "benchmark", True),
}


def in_a_child(work):
    """What `work` returns in a fork, since some flags cannot be set back to how they start."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            torch.set_num_threads(1)
            os.write(writing, pickle.dumps(work()))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result)


def older(read):
    try:
        return read()
    except RuntimeError:
        return "raises"


def flags():
    newer = [each.fp32_precision for each in (backends, backends.cudnn, *OPERATIONS[GPU], *OPERATIONS[CPU])]
    reads = torch.get_float32_matmul_precision, lambda: backends.cuda.matmul.allow_tf32
    cudnn = older(lambda: backends.cudnn.allow_tf32), backends.cudnn.benchmark, backends.cudnn.deterministic
    return *newer, *map(older, reads), *cudnn


def flags_now_and_after_a_change():
    """The second shows which flags inherit their value. cuDNN's cannot, once its older flag was set."""
    now, backends.fp32_precision = flags(), "ieee"
    return now, [each.fp32_precision for each in (backends.cudnn, backends.cuda.matmul, *OPERATIONS[CPU])]


def reduced(device):
    return {each.fp32_precision for each in OPERATIONS[device]} - {"ieee", "none"}


@pytest.mark.parametrize("host", HOSTS)
def test_precision_is_full_within_and_the_hosts_flags_are_as_before(host):
    def without_us():
        HOSTS[host]()
        return set(), (False, True, False), flags_now_and_after_a_change()

    def with_us():
        HOSTS[host]()
        with repeatable_kernels(CPU):
            found = reduced(CPU)
        with repeatable_kernels(GPU):
            found |= reduced(GPU)
            within = backends.cudnn.benchmark, backends.cudnn.deterministic, backends.cuda.matmul.allow_tf32
        return found, within, flags_now_and_after_a_change()

    assert in_a_child(with_us) == in_a_child(without_us)


@pytest.mark.parametrize("device", [CPU, GPU], ids=str)
@pytest.mark.parametrize("host", HOSTS)
def test_another_thread_can_read_the_older_flags_at_any_moment_of_a_scan(host, device):
    def unreadable():
        return {place for place, value in enumerate(flags()) if value == "raises"}

    def watched():
        HOSTS[host]()
        before, found = unreadable(), set()
        # After every call into C, which is wherever another thread could see a flag change.
        sys.setprofile(lambda _, event, __: event == "c_return" and found.update(unreadable()))
        with repeatable_kernels(device):
            pass
        sys.setprofile(None)
        return found - before

    assert in_a_child(watched) == set()


def test_fast_kernels_give_way_to_a_scan_and_are_switched_off_after():
    def state():
        return len(reduced(GPU)), backends.cudnn.benchmark, backends.cuda.matmul.allow_tf32

    def nested():
        with fast_kernels():
            states = [state()]
            with repeatable_kernels(GPU), fast_kernels():
                states.append(state())
            states.append(state())
        return *states, state()[1:]

    assert in_a_child(nested) == ((1, False, True), (0, False, False), (1, False, True), (False, False))


def test_the_flags_hold_until_the_last_thread_leaves_and_a_fork_does_not_wait_for_it():
    entered, leave = threading.Event(), threading.Event()

    def other():
        with repeatable_kernels(GPU):
            entered.set()
            leave.wait()

    def overlapping():
        HOSTS["all tf32"]()
        before = flags()
        with repeatable_kernels(GPU):
            (thread := threading.Thread(target=other)).start()
            entered.wait()
        meanwhile, forked = reduced(GPU), in_a_child(flags)
        leave.set()
        thread.join()
        return meanwhile, forked == before, flags() == before

    assert in_a_child(overlapping) == (set(), True, True)


def test_a_whole_scan_is_in_full_precision(detector_folder):
    seen = set()

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("matmul", "linear", "conv2d", "cdist"):
                seen.add((function.__name__, *reduced(CPU)))
            return function(*args, **(kwargs or {}))

    def scan():
        HOSTS["all bf16"]()
        with Watching():
            bater.load(detector_folder, device="cpu").scan(pictures(2))
        return seen, backends.fp32_precision

    calls, after = in_a_child(scan)
    assert {("matmul",), ("linear",), ("conv2d",)} <= calls
    assert ({len(call) for call in calls}, after) == ({1}, "bf16")
