"""How long small requests and health checks wait while the server decodes large files, and its peak memory.

python -m benchmarks.serving.large_files models/detector
"""

import argparse
import io
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.serving.process import Server, send, serving, upload

_PAUSE, _MOST_SECONDS = 0.02, 120


def smooth_file(size: tuple[int, int], kind: str) -> bytes:
    """Return a file of smooth colours, which has few bytes for its pixels."""
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    colours.resize(size, Image.Resampling.BILINEAR).save(file := io.BytesIO(), kind, method=0)
    return file.getvalue()


def time_request(server: Server, file: bytes | None) -> float:
    """Return the seconds that a scan of the file takes, or a health check if there is none."""
    start = time.perf_counter()
    with closing(server.connect()) as connection:
        if file is None:
            connection.request("GET", "/v2/health/ready")
            status = connection.getresponse().status
        else:
            status = send(connection, upload(file))[0]
    if status != 200:
        raise SystemExit(f"A request got the status {status}.")
    return time.perf_counter() - start


def run_round(server: Server, small: bytes, large: bytes, count: int) -> dict[str, float]:
    """Send `count` large files at once. Return the longest time of each kind of request, and the memory."""
    with ThreadPoolExecutor(count + 2) as pool:
        sent = [pool.submit(time_request, server, large) for _ in range(count)]
        deadline, memory = time.monotonic() + _MOST_SECONDS, []

        def longest_wait(file: bytes | None) -> float:
            waits: list[float] = []
            while not waits or (not all(each.done() for each in sent) and time.monotonic() < deadline):
                time.sleep(_PAUSE)
                memory.append(server.total_mib())
                waits.append(time_request(server, file))
            return max(waits)

        waits = dict(zip(["small", "health"], pool.map(longest_wait, [small, None]), strict=True))
        return waits | {"large": max(each.result() for each in sent), "memory": max(memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("--format", default="WEBP")
    parser.add_argument("--files", type=int, default=2, help="of 60 megapixels, at once")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    small, large = smooth_file((320, 240), "JPEG"), smooth_file((9000, 6667), args.format)
    found = defaultdict(list)
    with serving(args.detector) as server:
        idle = np.median([time_request(server, small) for _ in range(20)])
        print(
            f"idle: a small request takes {idle:.3f} s, and the server holds {server.resident_mib():.0f} MiB"
        )
        for _ in range(args.rounds):
            for name, value in run_round(server, small, large, args.files).items():
                found[name].append(value)
    seconds = np.array(found["large"])
    print(f"{args.files} files of {len(large) / 1e6:.1f} MB take {np.median(seconds):.1f} s, ", end="")
    print(f"and memory peaks at {max(found['memory']):.0f} MiB")
    for name in ("small", "health"):
        share = np.median(found[name] / seconds)
        print(f"the slowest {name} request of a round: {np.median(found[name]):.2f} s, {share:.0%} of that")


if __name__ == "__main__":
    main()
