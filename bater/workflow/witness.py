"""Choosing the witness of `bater init --model`: a trained one, or with few photos a randomised one."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.data.splits import is_users_split
from bater.data.store import ImageInfo
from bater.models.catalogue import is_published, pinned_name
from bater.models.classifier import Classifier
from bater.runtime.description import NetworkSpec
from bater.settings import ADAPTIVE_ATTACKS, NO_WITNESS, RANDOMISED, WitnessSettings, parse_settings
from bater.training.witness import PHOTOS_A_CLASS, require_known_witness, starting_witness

# DINOv2-small, as facebook/dinov2-small has it too.
DEFAULT_WITNESS = "timm/vit_small_patch14_dinov2.lvd142m"
# The photos to hold out, where the user has not: this share, within these limits.
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 1 / 3, 400, 2000
# The photos that a training sees in all, and the most passes over them.
_PHOTOS_SEEN, _MOST_EPOCHS = 45_000, 30
# The false alarms that the held-out photos must give.
_LEAST_ALARMS = 10
# A randomised witness stops few attacks, and so does a trained one under this rate. The other alarms then
# get most of the false alarms.
_SMALL_SHARE, _LOW_RATE = 0.2, 0.02


def choose_witness(
    values: dict[str, Any], name: str | None, weights: Path | None, held_out: np.ndarray, spec: NetworkSpec
) -> tuple[Classifier | None, str]:
    """Set the witness and its training photos in `values`. Return its network, if any, and a note.

    With no `name`, the number of photos decides. `held_out` marks the user's own val and test photos.
    """
    classes, own = len(spec.classes), values["witness"]
    aside = int(np.clip(round(_HELD_OUT_SHARE * len(held_out)), _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    fpr, limit = values["detector"]["fpr"], max(_PHOTOS_SEEN, PHOTOS_A_CLASS * classes)
    # A low rate needs more, and what the training will not see is of use here too.
    aside = max(aside, round(_LEAST_ALARMS / fpr), len(held_out) - limit)
    training = int((~held_out).sum()) if is_users_split(held_out) else len(held_out) - aside
    lacking = PHOTOS_A_CLASS * classes - training
    more = (
        f"A trained witness needs {PHOTOS_A_CLASS} training photos a class, so bring {lacking:,} more. "
        "They need no labels, and those that the model was trained on will do, in a folder `train` beside "
        "a folder `val` of the others."
    )
    if name is None:
        name = RANDOMISED if lacking > 0 and weights is None else DEFAULT_WITNESS
    require_known_witness(name, "--witness")
    own["name"] = name
    if name in (NO_WITNESS, RANDOMISED):
        if weights is not None:
            raise InputError(f"--witness-weights is for a witness that is trained, and this one is {name}.")
        if name == NO_WITNESS:
            values["adaptive"].update(attacks=list(ADAPTIVE_ATTACKS), images=24)
            return None, "Witness: none, so an attacker who has read bater's source gets past the detector."
        values["detector"]["witness_share"] = _SMALL_SHARE
        return None, (
            "Witness: randomised, which is the model on a random view of each photo. It hinders an attacker "
            f"who needs a certain class, and hardly one who takes any. {more if lacking > 0 else ''}".rstrip()
        )
    if training < classes:
        raise InputError(f"There are too few photos for --witness {name}. {more}")
    if is_published(name) and weights is None:
        own["name"] = pinned_name(name)
    elif weights is None:  # a new network, which learns far faster than a trained one may
        own["lr"] = WitnessSettings().lr
    if name != DEFAULT_WITNESS and weights is not None:  # robust weights hold at the size they were made for
        own["side"] = 0
    if fpr < _LOW_RATE:
        values["detector"]["witness_share"] = _SMALL_SHARE
    used = min(training, limit)
    own["epochs"] = min(_MOST_EPOCHS, math.floor(limit / used))
    values["data"].update(holdout=round(min(aside / len(held_out), 0.99), 4), train_limit=limit)
    info = ImageInfo("", spec.classes, spec.shape)
    witness = starting_witness(parse_settings(values).witness, info, weights)
    return witness, (
        f"Witness: {own['name']}, to be trained on {used:,} photos. Licence: "
        f"{witness.spec.licence or 'your own'}. {more if lacking > 0 else ''}".rstrip()
    )
