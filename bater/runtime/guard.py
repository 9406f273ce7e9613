"""`Guard`, the part of a detector that needs no PyTorch: its description, reading files and recalibrating."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from bater.core.errors import InputError
from bater.runtime.arrays import check_layout
from bater.runtime.calibration import Calibration, first_copies, kept_for_explanations, require_no_attacks
from bater.runtime.description import Description
from bater.runtime.readings import batch_of, read_file
from bater.runtime.scaling import SCALING
from bater.runtime.task import Task
from bater.runtime.verdicts import Verdicts
from bater.settings import Preprocessing, require_resolvable

File = str | PathLike | bytes | Image.Image


class Guard(ABC):
    """A saved detector, whatever runs its networks. Scanning files, serving and monitoring take one."""

    description: Description
    calibration: Calibration
    task: Task
    _recalibrated = False

    @property
    @abstractmethod
    def device(self) -> object:
        """Where the networks run. As text it is `cpu` or `cuda:N`."""

    @abstractmethod
    def scan(self, images: np.ndarray) -> Verdicts:
        """Classify each image, and flag those that look adversarial."""

    @abstractmethod
    def features(self, images: np.ndarray) -> np.ndarray:
        """Compute the features that an explanation compares with, as N x features."""

    @abstractmethod
    def save(self, folder: str | PathLike[str]) -> None:
        """Write the detector where `bater.load` opens it."""

    @property
    def alarms(self) -> list[str]:
        """The names of the alarms, which `Verdicts.reason` gives. They share the one false positive rate."""
        regression = self.description.regression
        return [*regression.alarms, *[SCALING] * regression.scaling]

    @property
    def outputs(self) -> list[str]:
        """What `Verdicts.probabilities` has a column for: the classes, or a multi-label model's labels."""
        return self.description.network.output_names

    @property
    def classes(self) -> list[str]:
        """The class names. Label i is `classes[i]`. A multi-label model's are sets, as `cat+dog`."""
        return self.description.network.classes

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one input image: channels, height and width."""
        return self.description.network.shape

    @property
    def preprocessing(self) -> Preprocessing | None:
        """A served model's `resize`, `crop` and `interpolation`, which `read` applies. Otherwise None."""
        return self.description.network.preprocessing

    @property
    def fpr(self) -> float:
        """The target false positive rate: an image is flagged where its p-value is at most this.

        It bounds the expected share of clean images that are flagged, provided that they come from the same
        distribution as the calibration images. `recalibrate` changes it.
        """
        return self.calibration.fpr

    def read(self, files: Iterable[str | PathLike[str] | bytes | Image.Image]) -> np.ndarray:
        """Decode image files into a batch, with the preprocessing that the detector was fitted with.

        For a served model that is the model's own. Otherwise each image is turned upright by its EXIF tag,
        laid on white where it is transparent, and then scaled and centre-cropped to `shape`. Other loaders
        skip the first two steps, so the batch also carries what they would see, and `scan` scans that too, as
        it does every frame of an animation. An image of more than 8 bits is scaled by the stored
        `data.white_level`.

        Args:
            files: The images, each a path, the bytes of an image file, or a Pillow image. A single one
                needs no list, and gives a batch of one.

        Returns:
            A uint8 array, N x C x H x W, in the order of `files`. Selecting images, `copy` and
            `np.concatenate` keep the other readings. A tensor or an array that is computed from it has none.

        Raises:
            InputError: A file is missing, damaged, in an unsupported format, too large, has over 500
                frames, or needs a white level. The message names its path, or else its position in `files`.
        """
        images = []
        for number, file in enumerate([files] if isinstance(files, File) else files):
            picture = Path(file) if isinstance(file, str | PathLike) else file
            name = picture if isinstance(picture, Path) else f"Image {number}"
            try:
                images.append(read_file(picture, self.description.network)[0])
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return batch_of(images, self.shape, np.uint8)

    def _clean_features(self, images: Any, fewest: int = 0) -> np.ndarray:
        check_layout(images, self.shape)
        if len(images) < fewest:
            raise InputError(f"A clean range needs at least {fewest} images, and there are {len(images)}.")
        return self.features(images[kept_for_explanations(len(images))])

    def recalibrate(self, images: Any, fpr: float | None = None, *, known_clean: bool = False) -> Self:
        """Replace the calibration scores, and so the threshold, with those of new clean images.

        The detector is changed in place, and its files are not: call `save` to keep the result. Attacks
        among the images would teach it to pass attacks, so it first checks their scores against the old ones.

        Args:
            images: Clean images like those that will be scanned, as a tensor or NumPy array,
                N x C x H x W, of uint8 or of floats in [0, 1]. None of them may have been used to train
                the network or to fit the detector. Duplicates count once, and at least 1 / fpr - 1 must
                remain.
            fpr: The new target false positive rate, strictly between 0 and 1. By default the current one.
            known_clean: Skip the check, because the images come from a source that no attacker can reach.

        Returns:
            This detector.

        Raises:
            InputError: `fpr` is out of range, there are too few images for it, `scan` refuses the images,
                one of them gets a score that is NaN or infinite, or some score as attacks do. The detector
                then stays as it was.

        Example:
            ```python
            detector.recalibrate(clean_images, fpr=0.01).save("my-detector")
            ```
        """
        check_layout(images, self.shape)
        fpr = self.fpr if fpr is None else fpr
        if len(distinct := first_copies(images, set())) < len(images):
            images = images[distinct]
        require_resolvable(fpr, len(images), "fpr")
        new = Calibration(self.scan(images).score, fpr, self._clean_features(images))
        self.replace_calibration(new, known_clean)
        return self

    def replace_calibration(self, calibration: Calibration, known_clean: bool = False) -> None:
        """Adopt a new calibration. Unless `known_clean`, raise an InputError if attacks may be in it."""
        # Scores that are all equal mark a detector that is not calibrated yet, unless they are votes.
        if np.ptp(self.calibration.scores) or self.description.smoothing is not None:
            if not known_clean:
                require_no_attacks(self.calibration, calibration)
            self._recalibrated = True
        self.calibration = calibration
