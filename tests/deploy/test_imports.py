"""Which libraries the packages behind `scan` and `serve` load, each time in a new process."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def libraries_loaded_by(modules):
    program = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split())


def test_scanning_and_serving_load_no_pytorch():
    pytest.importorskip("fastapi", reason="needs the extra `serve`")
    modules = [
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for package in ("core", "settings", "runtime", "data", "deploy")
        for file in (ROOT / "bater" / package).rglob("*.py")
    ]
    loaded = libraries_loaded_by(modules)
    assert {"bater.deploy.monitor", "bater.deploy.server.app", "bater.runtime.preprocess"} <= loaded
    assert not {"torch", "torchvision"} & loaded


def test_the_serve_command_can_say_that_its_extra_is_missing():
    assert not {"fastapi", "starlette", "uvicorn"} & libraries_loaded_by(["bater.cli.serve"])
