"""A copy of the workflow on a tiny configuration, driven by real DVC or in this process."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import networkx
from dvc.repo import Repo
from dvc.utils.serialize import dump_yaml, load_yaml

from bater.settings import parse_settings
from bater.workflow import presets
from bater.workflow.params import text_for

ROOT = Path(__file__).parents[2]

TINY = {
    "data.train_limit": 600,
    "data.test_limit": 400,
    "data.calibration": 100,
    "model.width": 0.25,
    "train.epochs": 6,
    "train.batch_size": 32,
    "train.lr": 0.01,
    "train.shift": 0,
    "attack.fgsm.draws": 2,
    "attack.pgd.draws": 2,
    "attack.pgd.steps": 5,
    "attack.cw.images": 60,
    "attack.cw.steps": 20,
    "attack.cw.searches": 1,
    "attack.batch_size": 16,
    "witness.width": 0.2,
    "witness.eps": 0.3,
    "witness.epochs": 6,
    "witness.steps": 1,
    "sample.passes": 2,
    "references.per_class": 10,
    "sample.noise_draws": 2,
    "adaptive.attacks": ["selective"],
    "adaptive.images": 16,
    "adaptive.steps": 10,
    "adaptive.restarts": 1,
    "adaptive.queries": 10,
    "adaptive.targets": 2,
    "adaptive.long_steps": 10,
    "attack.sparse.images": 16,
    "attack.sparse.steps": 5,
    "evaluate.resamples": 100,
}
# Turns on every stage that the default run lacks, but for the audit.
EVERYTHING = {
    "attack.extra": {
        "l2": {"foolbox": "L2PGD", "options": {"steps": 4, "rel_stepsize": 0.5}, "eps": 3.0, "draws": 1},
        "deepfool": {"foolbox": "L2DeepFoolAttack", "options": {"steps": 5}, "images": 30, "draws": 1},
    },
    "detector.evaluation_only": ["deepfool"],
    "adaptive.attacks": ["joint", "selective", "orthogonal", "matching", "gradient_free"],
    "adaptive.outside": ["apgd"],
    "adaptive.outside_steps": 5,
    "adaptive.transfer_from": ["twin"],
    "detector.refit": {"rounds": 1, "images": 16, "steps": 5, "restarts": 1},
    "defences": {
        "compare": {
            "twin": {"twin": True, "train": {"epochs": 2, "channel": {"kind": "one_step", "eps": 0.1}}},
            "onpure": {"predict": "onpure", "draws": 2, "stored": 20},
        },
        "images": 8,
        "eps": [2.0],
        "steps": 4,
    },
    "experiments.detectors": ["mahalanobis"],
    "experiments.networks": ["twin"],
    "experiments.passes": [1],
    "experiments.noise_scales": [0.5],
    "experiments.evasion_eps": [1],
    "experiments.evasion_curve": [0.2],
    "experiments.smoothing": [0.25],
    "certify": {
        "votes": 10,
        "draws": 20,
        "alpha": 0.01,
        "radii": [0.5],
        "images": 8,
        "attack_steps": 2,
        "attack_draws": 2,
    },
    "experiments.audits": ["pgd"],
    "audit.budget": 4,
}
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    "OMP_NUM_THREADS": "1",
    **{f"GIT_{role}_{what}": "test" for role in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


class Project:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root, params=TINY):
        for folder in ("bater", "stages", "presets"):
            shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__"))
        (root / ".dvc").mkdir()
        for file in ("dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
            shutil.copy(ROOT / file, root / file)
        (root / "params.yaml").write_text(text_for(presets.values(presets.BASE)))
        project = cls(root)
        project.set(params)
        project.run("git", "init", "-q")
        project.commit()
        return project

    def copy(self, root):
        return Project(shutil.copytree(self.root, root, symlinks=True))

    def set(self, params):
        values = load_yaml(self.root / "params.yaml")
        for key, value in params.items():
            *sections, name = key.split(".")
            section = values
            for step in sections:
                section = section[step]
            section[name] = value
        dump_yaml(self.root / "params.yaml", values)

    def edit(self, file, old, new):
        source = (self.root / file).read_text()
        assert old in source
        (self.root / file).write_text(source.replace(old, new))

    def is_up_to_date(self):
        return json.loads(self.run("dvc", "status", "--json")) == {"fingerprint": ["always changed"]}

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "commit", "-qm", "state")

    def run(self, *command, succeeds=True):
        done = subprocess.run(command, cwd=self.root, env=ENVIRONMENT, capture_output=True, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def kill_when_exists(self, pattern, *command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            command, cwd=self.root, env=ENVIRONMENT, start_new_session=True, **quiet
        ) as process:
            while not any(self.root.glob(pattern)):
                assert process.poll() is None, "it ended before it could be killed"
                time.sleep(0.002)
            os.killpg(process.pid, signal.SIGKILL)

    def stages_run_by(self, *command):
        """Their names, but for that of `fingerprint`, which always runs."""
        return set(re.findall(r"Running stage '([\w@.]+)'", self.run("dvc", *command))) - {"fingerprint"}

    @property
    def metrics(self):
        return json.loads((self.root / "reports/metrics.json").read_text())

    @property
    def lock(self):
        return load_yaml(self.root / "dvc.lock")["stages"]

    @property
    def settings(self):
        return parse_settings(load_yaml(self.root / "params.yaml"))

    def stages(self):
        """DVC's own view of them, in an order that they can run in."""
        with Repo(str(self.root)) as repo:
            return list(networkx.dfs_postorder_nodes(repo.index.graph))

    def run_in_process(self):
        """Every stage, without the seconds that each takes to start."""
        for stage in self.stages():
            call(stage, self.settings, self.root)


def call(stage, settings, folder):
    """Run a stage of a checkout, or of a project from `bater init`, in this process."""
    name, *arguments = re.sub(r"python -m (stages\.|bater stage )| graph-\w+", "", stage.cmd).split()
    with contextlib.chdir(folder):
        getattr(import_module(f"stages.{name}"), name)(settings, *arguments)
