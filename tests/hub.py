"""A Hugging Face hub on this machine, which the real client downloads from over HTTP."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import timm
from huggingface_hub import constants
from safetensors.torch import save


def digest(content):
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()


class Hub(ThreadingHTTPServer):
    """It keeps every commit of each repository. While `status` is set, that is its only answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.revisions, self.status = {}, None

    def publish(self, repository, files):
        """Move `main` to a new commit with these files, and return that commit."""
        commit = digest(repr(files).encode())
        self.revisions[repository, "main"] = self.revisions[repository, commit] = commit, files
        return commit

    def publish_timm(self, name, network=None):
        state = (network or timm.create_model(name)).state_dict()
        return self.publish(f"timm/{name}", {"model.safetensors": save(state)})


class Handler(BaseHTTPRequestHandler):
    ROUTE = r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"

    def do_GET(self):
        repository, kind, revision, file = re.fullmatch(self.ROUTE, urlsplit(self.path).path).groups()
        commit, files = self.server.revisions.get((repository, revision or "main"), (None, {}))
        if self.server.status or commit is None or (file and file not in files):
            return self.answer(self.server.status or 404, b"", {})
        if kind == "resolve":
            return self.answer(200, files[file], {"X-Repo-Commit": commit, "ETag": digest(files[file])})
        tree = [{"type": "file", "path": k, "size": len(v), "oid": digest(v)} for k, v in files.items()]
        about = {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        return self.answer(200, json.dumps(tree if kind == "tree" else about).encode(), {})

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, content, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(cache):
    """Yield a Hub that this process and its children download from, into the folder `cache`."""
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        address = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        values = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(cache)}
        for name, value in (values | {"HF_HUB_OFFLINE": False}).items():
            patch.setattr(constants, name, value)
        for name, value in {"HF_ENDPOINT": address, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": 0}.items():
            patch.setenv(name, str(value))
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
