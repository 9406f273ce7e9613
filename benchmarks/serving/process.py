"""A `bater serve` process, and the requests that the benchmarks send it."""

import http.client
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import psutil
from urllib3 import encode_multipart_formdata

# A path, a body and headers.
Request = tuple[str, bytes, dict[str, str]]


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def resident_mib(self) -> float:
        return self.process.memory_info().rss / 2**20

    def total_mib(self) -> float:
        """Return the memory of the server and its children. Pages that they share count once."""
        return (
            self.resident_mib()
            + sum(each.memory_info().rss - each.memory_info().shared for each in self.process.children())
            / 2**20
        )


@contextmanager
def serving(detector: Path, *arguments: str) -> Iterator[Server]:
    """Run a server on the CPU. Exits if it does not start, logs an error or does not stop cleanly."""
    command = [sys.executable, "-m", "bater", "serve", "--detector", str(detector)]
    command += ["--port", "0", "--device", "cpu", "--shutdown-delay", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "BATER_TOKEN"}
    with NamedTemporaryFile() as log:
        read_log = Path(log.name).read_text
        process = subprocess.Popen([*command, *arguments], stderr=log, env=environment)
        try:
            while not (
                started := [line for line in read_log().split("\n")[:-1] if line.startswith("Serving")]
            ):
                if process.poll() is not None:
                    raise SystemExit(read_log())
                time.sleep(0.2)
            yield Server(int(started[0].rpartition(":")[2]), psutil.Process(process.pid))
        finally:
            process.terminate()
            process.wait()
        if process.returncode or "ERROR" in read_log():
            raise SystemExit(f"The server ended with {process.returncode}:\n{read_log()[-5000:]}")


def upload(content: bytes) -> Request:
    body, kind = encode_multipart_formdata({"file": ("image", content)})
    return "/v1/scan", body, {"Content-Type": kind}


def binary_tensor(image: np.ndarray) -> Request:
    """A request for one C x H x W image of uint8 or float32, to be answered in JSON."""
    tensor = {
        "name": "images",
        "datatype": "UINT8" if image.dtype == np.uint8 else "FP32",
        "shape": [1, *image.shape],
        "parameters": {"binary_data_size": image.nbytes},
    }
    text = json.dumps({"inputs": [tensor]}).encode()
    return (
        "/v2/models/bater/infer",
        text + image.tobytes(),
        {"Inference-Header-Content-Length": str(len(text))},
    )


def send(connection: http.client.HTTPConnection, request: Request) -> tuple[int, dict[str, Any]]:
    """The status, and the verdict on the first image or else the error."""
    connection.request("POST", *request)
    response = connection.getresponse()
    answer = json.load(response)
    if "outputs" in answer:
        return response.status, {output["name"]: output["data"][0] for output in answer["outputs"]}
    return response.status, answer.get("results", [answer])[0]
