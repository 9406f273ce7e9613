"""The server's memory over many requests, some of them junk or dropped. Exits with 1 if it grows past 10%.

python -m benchmarks.serving.memory models/detector
"""

import argparse
import gzip
import io
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.serving.process import Request, Server, binary_tensor, send, serving, upload

LIMIT = 1.1
WARM_UP = 1000
# Of each 20 requests: their kind, and the status that it must get. None hangs up without an answer.
MIX = [
    *[("file", 200), ("tensor", 200)] * 6,
    *[("junk file", 422), ("cut file", 422), ("junk JSON", 422), ("too large", 413), ("new path", 404)],
    *[("half sent", None), ("unread", None), ("not HTTP", None)],
]
MAX_BYTES = 1 << 20
_TOO_LARGE = gzip.compress(bytes(2 * MAX_BYTES))


def request_of(kind: str, shape: list[int], rng: np.random.Generator) -> Request:
    """A request with new content each time, so that no cache can hide a leak."""
    image = rng.integers(0, 256, shape, np.uint8)
    match kind:
        case "file" | "cut file":
            file = io.BytesIO()
            Image.fromarray(image.transpose(1, 2, 0).squeeze()).save(file, "PNG", compress_level=0)
            return upload(file.getvalue()[: None if kind == "file" else 100])
        case "junk file":
            return upload(b"junk" + image.tobytes())
        case "junk JSON":
            return "/v2/models/bater/infer", image.tobytes(), {}
        case "too large":
            return "/v1/scan", _TOO_LARGE, {"Content-Encoding": "gzip"}
        case "new path":
            return f"/{rng.bytes(8).hex()}", b"", {}
    return binary_tensor(image)


def client(server: Server, shape: list[int], count: int, seed: np.random.SeedSequence) -> Counter[str]:
    rng, outcomes = np.random.default_rng(seed), Counter[str]()
    with closing(server.connect()) as connection:
        for choice in rng.integers(len(MIX), size=count):
            kind, status = MIX[choice]
            path, body, headers = request = request_of(kind, shape, rng)
            if status is not None:
                outcomes[kind if send(connection, request)[0] == status else "UNEXPECTED"] += 1
                continue
            with closing(server.connect()) as dropped:
                if kind == "not HTTP":
                    dropped.send(rng.bytes(100))
                else:
                    sent = body[: len(body) // 2] if kind == "half sent" else body
                    dropped.request("POST", path, sent, headers | {"Content-Length": str(len(body))})
            outcomes[kind] += 1
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=20)
    args = parser.parse_args()
    shape = json.loads((args.detector / "detector.json").read_bytes())["detector"]["network"]["shape"]
    seeds, outcomes, sizes = np.random.SeedSequence(0), Counter[str](), []
    with (
        serving(args.detector, f"--max-bytes={MAX_BYTES}") as server,
        ThreadPoolExecutor(args.clients) as pool,
    ):
        print(f"{'at the start':>20}{server.resident_mib():8.1f} MiB")
        for count in [WARM_UP, *[args.requests // 10] * 10]:
            each = count // args.clients
            for future in [pool.submit(client, server, shape, each, s) for s in seeds.spawn(args.clients)]:
                outcomes += future.result()
            sizes.append(server.resident_mib())
            print(
                f"{outcomes.total():11,} requests{sizes[-1]:8.1f} MiB{server.cpu_seconds():6.0f} s",
                flush=True,
            )
    print(f"{dict(outcomes)}\ngrowth after the warm-up: {sizes[-1] / sizes[0] - 1:.1%}")
    return int(sizes[-1] > LIMIT * sizes[0] or "UNEXPECTED" in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
