"""The server's throughput and latency under concurrent clients, beside the library's on whole batches.

python -m benchmarks.serving.throughput models/detector PHOTOS
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue

import numpy as np

import bater
from bater.deploy.inputs import find_files
from benchmarks.serving.process import Request, Server, binary_tensor, send, serving, upload


def load_server(server: Server, requests: Sequence[Request], clients: int) -> np.ndarray:
    """Each request's score and seconds, N x 2. A client sends its next request once it has an answer."""
    results, places = np.full((len(requests), 2), np.nan), SimpleQueue[int | None]()
    for place in [*range(len(requests)), *[None] * clients]:
        places.put(place)

    def client(_: int) -> None:
        with closing(server.connect()) as connection:
            for place in iter(places.get, None):
                start = time.perf_counter()
                results[place] = send(connection, requests[place])[1]["score"], time.perf_counter() - start

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--images", type=int, default=80, help="in each round")
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    files = list(find_files([args.photos]))
    detector = bater.load(args.detector, device="cpu")
    spent: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    latencies, wrong = defaultdict(list), dict.fromkeys(["tensors", "files"], 0)

    @contextmanager
    def timed(name: str, cpu_seconds: Callable[[], float] = time.process_time) -> Iterator[None]:
        start = np.array([cpu_seconds(), time.perf_counter()])
        yield
        spent[name] += [cpu_seconds(), time.perf_counter()] - start

    with serving(args.detector) as server:
        detector.scan(detector.read(files[: args.clients]))
        load_server(server, [upload(file.read_bytes()) for file in files[: args.clients]], args.clients)
        for turn in range(args.rounds):  # in turns, so that a busy moment slows all alike
            contents = [files[(turn * args.images + n) % len(files)].read_bytes() for n in range(args.images)]
            with timed("read"):
                images = detector.read(contents)
            with timed("scan"):
                expected = detector.scan(images).score
            kinds = {"tensors": list(map(binary_tensor, images)), "files": list(map(upload, contents))}
            for name, requests in kinds.items():
                with timed(name, server.cpu_seconds):
                    scores, seconds = load_server(server, requests, args.clients).T
                wrong[name] += int((~np.isclose(scores, expected, 1e-4, 1e-3)).sum())
                latencies[name].extend(seconds)
    count = args.rounds * args.images
    for name, library in {"tensors": spent["scan"], "files": spent["read"] + spent["scan"]}.items():
        for clock, own, served in zip(["CPU", "wall"], library, spent[name], strict=True):
            print(f"{name}, images a {clock} second: library {count / own:.1f}, ", end="")
            print(f"server {count / served:.1f} ({own / served:.0%})")
        median, tail = np.percentile(latencies[name], [50, 99]) * 1000
        print(f"{name}: median {median:.0f} ms, p99 {tail:.0f} ms; {wrong[name]} of {count} lost or wrong")


if __name__ == "__main__":
    main()
