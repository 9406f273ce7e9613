"""What a verdict costs through each interface, against the model alone and beside other libraries' detectors.

OMP_NUM_THREADS=1 python -m benchmarks.interfaces models/detector detector.onnx IMAGES
"""

import argparse
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

import bater
from benchmarks.serving.process import send, serving, upload
from benchmarks.timing import in_turns, run_python

MANY, LARGE = 32, 4
# The command and the server get about this much work, so that their start does not show.
_SECONDS = 8
_TWELVE_MEGAPIXELS = (4000, 3000)
Works = dict[str, Callable[[], object]]


def print_ratios(title: str, seconds: dict[str, float], images: int) -> None:
    """Print each time an image, and its ratio to the first."""
    print(f"\n| {title} | ms an image | ratio |\n|---|---|---|")
    for name, each in seconds.items():
        print(
            f"| {name} | {1000 * each / images:.2f} | {each / next(iter(seconds.values())):.2f} |", flush=True
        )


def scan_command(detector: Path, files: list[Path]) -> Any:
    return run_python(
        ["-m", "bater", "scan", "--device", "cpu", "--detector", detector, *files], codes=(0, 1)
    )


def first_verdicts(detectors: dict[str, Path], file: Path) -> None:
    """Call this before PyTorch is imported, since a child's peak memory is at least this process's own."""
    for name, path in detectors.items():
        times = []
        for _ in range(3):
            start, usage = time.perf_counter(), scan_command(path, [file])
            times.append(time.perf_counter() - start)
        print(
            f"`bater scan`, {name}: the first verdict takes {min(times):.1f} s and {usage.peak_mib:.0f} MiB"
        )


def rivals(detector: Any, known: Any) -> dict[str, Callable[[Any], object]]:
    """Scans by other libraries, of the mean over the passes of the last layer before the logits."""
    import torch

    from benchmarks.outside import mahalanobis, subset_scanning

    model = detector.classifier
    layer = [name for name, shape in model.layer_shapes.items() if len(shape) == 1][-2:][0]

    def observed(images: Any) -> Any:
        return model.run(model.predictors, images, [layer]).outputs[layer].mean(1)

    values, labels = observed(known), torch.arange(len(known)) % 2
    scorers = {
        "pytorch-ood's Mahalanobis": mahalanobis(values, labels),
        "ART's subset scanning": subset_scanning(values, labels, "BerkJones"),
    }
    return {name: lambda images, own=own: own(observed(images)) for name, own in scorers.items()}  # type: ignore[misc]


def in_python(
    paths: dict[str, Path], files: list[Path], large: list[Path], rounds: int, others: bool
) -> float:
    """Time the scans of prepared pixels and of files. Return the exported detector's seconds a small file."""
    import torch

    from bater.detectors.export.tracing import trace
    from bater.runtime.exported import open_session

    torch.set_grad_enabled(False)
    detectors = {name: bater.load(path, device="cpu") for name, path in paths.items()}
    own = detectors["folder"]
    pixels = own.read(files)
    scans = rivals(own, torch.from_numpy(pixels) / 255) if others else {}

    def plain(images: Any) -> object:
        return [network(images) for network in own.classifier.predictors]

    def on_bytes(images: Any) -> object:
        return plain(torch.from_numpy(images) / 255)

    def after_reading(detector: Any, chosen: list[Path], work: Callable[[Any], object]) -> object:
        return work(detector.read(chosen))

    # As in the export, photos go through ONNX Runtime singly, which is its fastest way.
    for count, turns in ((1, 5 * rounds), (MANY, rounds)):
        floats = torch.from_numpy(pixels[:count]) / 255
        parts = floats.split(1 if min(own.shape[1:]) > 96 else count)
        session = open_session(trace(own.classifier, parts[0]).SerializeToString())
        feeds = [{session.get_inputs()[0].name: part.numpy()} for part in parts]
        works: Works = {
            "the model in PyTorch": partial(plain, floats),
            "the model in ONNX Runtime": lambda run=session.run, feeds=feeds: [
                run(None, each) for each in feeds
            ],  # type: ignore[misc]
            **{f"`scan`, {name}": partial(each.scan, pixels[:count]) for name, each in detectors.items()},
            **{name: partial(scan, floats) for name, scan in scans.items()},
        }
        print_ratios(f"{count} prepared", in_turns(works, turns), count)

    for title, chosen in (("12 MP files", large), ("small files", files)):
        works = {"reading and the model in PyTorch": partial(after_reading, own, chosen, on_bytes)}
        for name, each in detectors.items():
            works[f"`read` and `scan`, {name}"] = partial(after_reading, each, chosen, each.scan)
        seconds = in_turns(works, max(1, rounds // 2))
        copies = math.ceil(_SECONDS / seconds["`read` and `scan`, exported"])
        long, short = (
            scan_command(paths["exported"], each).cpu_seconds
            for each in (chosen * copies + files[:1], files[:1])
        )
        seconds["`bater scan`, exported, after its start"] = (long - short) / copies
        seconds["`bater serve`, exported"] = served(paths["exported"], chosen, 1, copies)[0]
        print_ratios(title, seconds, len(chosen))
    return seconds["`read` and `scan`, exported"] / len(files)


def served(detector: Path, files: list[Path], workers: int, copies: int) -> tuple[float, float]:
    """Return the server's CPU seconds and the wall seconds for these files, which eight clients send."""
    requests = [upload(file.read_bytes()) for file in files] * copies
    with serving(detector, "--workers", str(workers)) as server, ThreadPoolExecutor(8) as clients:

        def client(number: int) -> list[int]:
            connection = server.connect()
            return [send(connection, each)[0] for each in requests[number::8]]

        send(server.connect(), requests[0])
        cpu, start = server.cpu_seconds(), time.perf_counter()
        if {status for statuses in clients.map(client, range(8)) for status in statuses} != {200}:
            raise SystemExit("The server refused a request.")
        return (server.cpu_seconds() - cpu) / copies, (time.perf_counter() - start) / copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a detector's folder")
    parser.add_argument("exported", type=Path, help="what `bater export` made of it")
    parser.add_argument("images", type=Path, help=f"a folder of at least {MANY} that it was not fitted on")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--libraries", action="store_true", help="also time ART and pytorch-ood")
    arguments = parser.parse_args()
    paths, files = (
        {"folder": arguments.folder, "exported": arguments.exported},
        sorted(arguments.images.iterdir())[:MANY],
    )
    first_verdicts(paths, files[0])
    from stages.runner import keep_freed_memory

    keep_freed_memory()
    with TemporaryDirectory() as scratch:
        large = [Path(scratch, f"{number}.jpg") for number in range(LARGE)]
        for file, out in zip(files, large, strict=False):
            Image.open(file).convert("RGB").resize(_TWELVE_MEGAPIXELS).save(out, quality=90)
        library = in_python(paths, files, large, arguments.rounds, arguments.libraries)
    copies = math.ceil(_SECONDS / (library * len(files)))
    one, two = (served(arguments.exported, files, workers, copies)[1] for workers in (1, 2))
    print(f"\nThe server has {library * len(files) / one:.0%} of the library's throughput.")
    print(f"Two workers have {one / two:.2f} times the throughput of one.")


if __name__ == "__main__":
    main()
