import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bater.cli.main import main
from bater.workflow import packaged
from bater.workflow.documents import read_plain


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty working folder, and a git and a DVC that know nothing of the machine's settings."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc-site"))
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL", "DIR", "INDEX_FILE"):
        monkeypatch.delenv(f"GIT_{name}", raising=False)


@pytest.fixture
def bater(capsys):
    def call(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return printed.err if status else printed.out

    return call


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A copy of the package, laid out as in a wheel, for a test to upgrade."""
    package = tmp_path / "site" / "bater"
    shutil.copytree(packaged.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("stages", "presets", "dvc.yaml", "params.yaml"):
        source = packaged.root() / name
        (shutil.copytree if source.is_dir() else shutil.copy)(source, package / "_workflow" / name)
    monkeypatch.setattr(packaged, "PACKAGE", package)
    return package


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout.splitlines()


def load(path="params.yaml"):
    return read_plain(Path(path).read_text())


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def pixels(count, shape):
    return np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)


def write_npz(path, images):
    np.savez(path, x=images, y=np.arange(len(images)) % 2)
    return Path(path)


def write_folders(root, count=60):
    for number, image in enumerate(pixels(count, (8, 8))):
        folder = Path(root, "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    return Path(root)
