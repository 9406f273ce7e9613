"""Servers on a free loopback port, in a process or in a thread, and a plain client for them."""

import http.client
import io
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from urllib3 import encode_multipart_formdata

from bater.deploy.server.app import create_app
from bater.deploy.server.options import Options
from bater.deploy.server.running import bind, http_server
from bater.deploy.server.service import Service

INFER = "/v2/models/bater/infer"
PATIENCE = 60


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels[0]).save(file, "PNG")
    return file.getvalue()


def form(files, field="file"):
    """The body and the headers that upload these files, named 0, 1 and so on."""
    body, kind = encode_multipart_formdata([(field, (str(n), file)) for n, file in enumerate(files)])
    return body, {"Content-Type": kind}


def tensor(images, datatype="UINT8", **changes):
    fields = {"name": "images", "datatype": datatype, "shape": images.shape, "data": images.tolist()}
    return {"inputs": [fields | changes]}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Client:
    def __init__(self, port):
        self.port = port

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.connect()
        return connection

    def send(self, path, body=None, headers=None):
        """The status and the answer of a GET, or of a POST if there is a body."""
        with closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            is_json = response.getheader("Content-Type") == "application/json"
            return response.status, json.load(response) if is_json else response.read()

    def scan(self, *files):
        return self.send("/v1/scan", *form(files))

    def infer(self, message):
        return self.send(INFER, json.dumps(message))

    def samples(self):
        families = text_string_to_metric_families(self.send("/metrics")[1].decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        found = (each for each in self.samples() if each.name == name)
        return sum(each.value for each in found if labels.items() <= each.labels.items())


@contextmanager
def in_thread(detector, **changes):
    service = Service(detector, Options(**{"shutdown_delay": 0} | changes))
    server = http_server(create_app(service), service.options, service.stop)
    with bind("127.0.0.1", 0) as listener:
        listener.listen()
        client = Client(listener.getsockname()[1])
        client.server = server
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)
    assert not thread.is_alive()


@contextmanager
def in_process(folder, *arguments, **variables):
    command = [sys.executable, "-m", "bater", "serve", "--detector", folder, "--port", "0", *arguments]
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=inherited | variables) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving bater on http://127.0.0.1:"), line
            client = Client(int(line.rpartition(":")[2]))
            client.process = process
            yield client
        finally:
            process.kill()
