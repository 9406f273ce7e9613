"""Aim a run's attack `witness` at its exported file, whose networks in int8 have no gradients.

    python -m benchmarks.evading_an_export detector.onnx

The attack's first part, on the witness alone, runs on the folder. Its second part takes the file's scores and
the folder's gradients (BPDA, Athalye et al., 2018). The threshold and the verdicts are the file's.
The images, steps and targets are those of the run, which must have a trained witness.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

import bater
from bater.attacks.adaptive.attack import Attacker, OnOriginals
from bater.attacks.adaptive.attempts import attempts
from bater.attacks.adaptive.from_source import attack_with_goal
from bater.attacks.adaptive.search import attacker_of
from bater.attacks.preprocessing import DifferentiablePreprocessing
from bater.data.store import EVALUATION, ImageTable
from bater.runtime.alarms import WITNESS
from bater.runtime.exported import INPUT, open_session
from bater.settings import CHOSEN_CLASS
from bater.workflow import paths
from benchmarks.variants import changed_settings
from stages.detector import saved_detector
from stages.runner import keep_freed_memory


def aimed_at(file: Path, attacker: Attacker, detector: bater.Detector) -> Attacker:
    """Return the attacker with the file's scores in place of the folder's, and the same gradients."""
    witness, session = attacker.witness, open_session(file)
    assert witness is not None
    assert not witness.is_random, "A randomised witness draws anew in the file, so the two do not line up."
    preprocess = DifferentiablePreprocessing(detector.preprocessing)
    of_witness = torch.tensor([name == WITNESS for name in detector.alarms])

    def run_file(images: torch.Tensor) -> list[torch.Tensor]:
        pixels = (255 * preprocess(images.detach())).round().byte().numpy()
        return [*map(torch.from_numpy, session.run(["label", "alarm_scores"], {INPUT: pixels}))]

    def doubts(images: torch.Tensor) -> torch.Tensor:
        (labels, scores), own = run_file(images), witness.exact(images)
        return own + (scores[:, of_witness] - own.gather(1, labels[:, None])).detach()

    class OtherAlarms(OnOriginals):
        def judge(self, images: Any) -> tuple[torch.Tensor, torch.Tensor]:
            log_probabilities, own = super().judge(images)
            return log_probabilities, own + (run_file(images)[1][:, ~of_witness].amax(1) - own).detach()

    others = OtherAlarms(detector.with_witness(None), detector.preprocessing)
    return replace(attacker, witness=replace(witness, exact=doubts), without_witness=others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--images", type=int, help="default: adaptive.images")
    args = parser.parse_args()
    keep_freed_memory()
    settings, exported = changed_settings({"device": "cpu"}), bater.load(args.file)
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    detector.calibration = exported.calibration
    attacker = aimed_at(args.file, attacker_of(detector, clean, settings.adaptive), detector)
    vars(detector)["scan"] = exported.scan  # so that the file alone says what has evaded
    chosen = clean.first(EVALUATION, args.images or settings.adaptive.images, settings.attack.protect)
    for name in (WITNESS, CHOSEN_CLASS):
        attack = attack_with_goal(name, attacker, name == CHOSEN_CLASS)
        rows = pa.concat_tables(attempts(attack, settings.attack, detector, clean, chosen, settings.seed))
        print(
            json.dumps({"attack": name, "images": len(rows), "evasion": np.mean(rows["evaded"])}), flush=True
        )


if __name__ == "__main__":
    main()
