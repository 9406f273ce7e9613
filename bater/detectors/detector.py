"""`Detector`, the fitted detector that users run, and `load`, which opens a saved one."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import nn

from bater.core.errors import InputError
from bater.core.outputs import require_outside_dvc_outputs
from bater.detectors.defended import DefendedClassifier
from bater.detectors.explaining import evidence_map, shares_of, without_detail
from bater.detectors.scoring import Scorer, highest_score
from bater.detectors.weights import model_parts, read_models
from bater.models.devices import resolve_device, survive_forks
from bater.models.model import CLASSIFIER, Model
from bater.models.precision import repeatable_kernels
from bater.models.tensors import Images, read_tensors, row_major, to_unit_range
from bater.models.witness import Witness
from bater.runtime.alarms import EXEMPT, WITNESS
from bater.runtime.arrays import as_floats, check_layout
from bater.runtime.calibration import Calibration
from bater.runtime.description import CUSTOM, Description, NetworkSpec
from bater.runtime.folder import DetectorFolder, read_whole, write_detector
from bater.runtime.guard import File, Guard
from bater.runtime.readings import readings_in
from bater.runtime.scaling import SCALING
from bater.runtime.verdicts import Explanation, Verdicts
from bater.signals import signal_names
from bater.signals.batch import Batch
from bater.signals.signal import References

__all__ = ["Detector", "Explanation", "Verdicts", "load", "require_custom"]

_FEWEST_CLEAN = 20
_OF_A_FILE = ("score", "p_value", "flagged", "reason", "frame")


class Detector(Guard, DefendedClassifier):
    """An image classifier together with a calibrated detector of adversarial images.

    Get one from `bater.load` or `bater.fit`, not from the constructor. Images are plain pixels,
    N x C x H x W, where C x H x W is `shape`. Do not normalise them: the network does that itself.

    Attributes:
        classifier: The classifier alone, as a frozen `torch.nn.Module` that stays in eval mode, for use
            with libraries such as Foolbox and ART. It maps a float32 tensor in [0, 1] on `device`,
            N x C x H x W, to log probabilities, N x classes, and does not check its input. It averages the
            softmax over the saved weight draws. With `model.mode: unchanged` it gives the prediction of
            the user's own network instead.
        calibration: The scores of the clean calibration images, which turn a score into a p-value.
            `calibration.scores` holds them as a NumPy array in rising order, and a score above the float
            `calibration.threshold` is flagged. `calibration.p_values(scores)` and
            `calibration.flagged(scores)` take and return NumPy arrays.

    Example:
        ```python
        detector = bater.load("models/detector")
        verdicts = detector.scan(detector.read(["a.png", "b.jpg"]))
        print(verdicts.class_name, verdicts.p_value, verdicts.flagged)
        ```
    """

    scan = DefendedClassifier.scan

    def __init__(
        self,
        description: Description,
        models: Mapping[str, Model],
        references: References,
        projections: Mapping[str, torch.Tensor],
        calibration: Calibration,
    ) -> None:
        self.description, self.calibration = description, calibration
        self.models, self.classifier = dict(models), models[CLASSIFIER]
        self.task = description.regression.task
        self._references, kept = references, (*description.layers, "")
        self._projections = {
            name: each for name, each in projections.items() if name.rpartition("/")[0] in kept
        }
        self._scorer = self.scorer()

    def scorer(self, traceable: bool = False) -> Scorer:
        """Build what scores a batch. With `traceable`, it takes only steps that ONNX has."""
        return Scorer(self.description, self.models, self._references, self._projections, traceable)

    @property
    def witness(self) -> Witness | None:
        """The network behind the alarm `witness`, if there is one."""
        return cast(Witness | None, self.models.get(WITNESS))

    def with_models(self, models: Mapping[str, Model]) -> "Detector":
        """Return the same detector on other copies of its networks."""
        return Detector(self.description, models, self._references, self._projections, self.calibration)

    def with_witness(self, witness: Witness | None) -> "Detector":
        """Return a detector to score with, which keeps the threshold but has another witness or none."""
        described, models = self.description, {n: each for n, each in self.models.items() if n != WITNESS}
        if witness is None:
            signals = {name: layers for name, layers in described.signals.items() if name != WITNESS}
            others = {"signals": signals, "regression": described.regression.without_witness()}
            described = described.model_copy(update=others)
        else:
            models[WITNESS] = witness
        return Detector(described, models, self._references, self._projections, self.calibration)

    @property
    def device(self) -> torch.device:
        """The device that the networks run on, and that returned tensors are on."""
        return self.classifier.device

    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the classifier's output and the detection score together, for the cost of the score.

        Args:
            images: A tensor or NumPy array, N x C x H x W, of uint8 or of floats in [0, 1].

        Returns:
            The log probabilities, N x classes, and the scores, of shape (N,). Both are float32 tensors on
            `device`, and gradients flow from both back to a float tensor of images.

        Raises:
            InputError: The images have the wrong type, shape or dtype, or hold floats outside [0, 1].
        """
        log_probabilities, scores = self.alarm_scores(images)
        return log_probabilities, highest_score(scores)

    def alarm_scores(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        return self._assess(images)[:2]

    def _assess(self, images: Images) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        log_probabilities, scores, probabilities, _ = zip(*self._batches(images), strict=True)
        return torch.cat(log_probabilities), torch.cat(scores), torch.cat(probabilities)

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        """Run the classifier, and return the activations of the layers that the detector reads as well.

        It serves attacks on those activations. Unlike `judge`, it does not check or convert the images,
        and runs them all as one batch.

        Args:
            images: A float32 tensor in [0, 1] on `device`, N x C x H x W.

        Returns:
            The log probabilities, N x classes, and a dictionary from each layer's name to its outputs,
            N x passes x the layer's own shape. A pass is one weight draw. All are differentiable.
        """
        model = self.classifier
        batch = Batch(images, self.models, self.description.layers or list(model.layer_sizes)[-1:])
        of_passes = any(each.reads_passes and each.layers for each in self._scorer.signals.values())
        return batch.log_probabilities, (batch.passes if of_passes else batch.prediction).outputs

    def _batches(self, images: Images) -> Iterator[tuple[torch.Tensor, ...]]:
        """Yield the log probabilities, alarms' scores, probabilities and features, a batch at a time."""
        check_layout(images, self.shape)
        device, size = self.device, self._scorer.sampler.batch_size
        if not len(images):
            regression = self.description.regression
            columns = self.classes, regression.alarms, self.outputs, regression.features
            yield tuple(torch.empty(0, len(each), dtype=torch.float32, device=device) for each in columns)
        for start in range(0, len(images), size):
            # The threshold was set in float32, and a caller's mixed precision would move the scores.
            with torch.autocast(device.type, enabled=False), repeatable_kernels(device):
                batch = row_major(to_unit_range(images[start : start + size], device))
                sample, features, scores = self._scorer(batch)
            yield sample.log_probabilities, scores, sample.probabilities, features

    @torch.no_grad()
    def features(self, images: Images) -> np.ndarray:
        """Compute the features that the logistic heads turn into a score.

        Args:
            images: A tensor or NumPy array, N x C x H x W, of uint8 or of floats in [0, 1].

        Returns:
            A float32 array, N x features, in the order of `description.regression.features`.

        Raises:
            InputError: The images have the wrong type, shape or dtype, or hold floats outside [0, 1].
        """
        return torch.cat([features for *_, features in self._batches(images)]).float().cpu().numpy()

    def explain(
        self, image: Images | str | PathLike[str] | bytes | Image.Image, clean: Images | None = None
    ) -> Explanation:
        """Say why one image got its score: what each signal adds, and where in the image the evidence lies.

        It costs about as much as scanning a dozen images. It shows an attacker what to change, so keep it
        as private as the detector.

        Args:
            image: A path, the bytes of an image file or a Pillow image, as `read` takes them. Or a tensor or
                NumPy array, C x H x W or a batch of one, of uint8 or of floats in [0, 1].
            clean: At least 20 clean images to compare the signals with, N x C x H x W, of which up to 200
                are used. By default, the calibration images, if the detector holds their features.

        Returns:
            The verdict, the signals' shares and the map of the evidence.

        Raises:
            InputError: `read` or `scan` refuses an image, there is not just one, or `clean` has too few.

        Example:
            ```python
            explanation = detector.explain("suspect.png")
            print(explanation.flagged, explanation.shares, explanation.peak)
            bater.save_explanation(explanation, "why.png")
            ```
        """
        pixels, of_file = self._one_image(image)
        verdict = {name: values.tolist()[0] for name, values in vars(self.scan(pixels[None])).items()}
        del verdict["probabilities"]
        own, smoothed = self.features(np.stack([pixels, without_detail(pixels)]))
        usual = self.calibration.features if clean is None else self._clean_features(clean, _FEWEST_CLEAN)
        regression = self.description.regression
        shares = shares_of(regression, self._scorer.columns, own, smoothed, usual, self.calibration)
        if self.task.safe_answer is not None and verdict["score"] == EXEMPT:
            shares |= {"shares": {"answer is the protected class": EXEMPT - shares["baseline"]}}
        if of_file.reason[0] == SCALING or of_file.frame[0] >= 0:
            cause = "pixels that the resize skips" if of_file.reason[0] == SCALING else "number of frames"
            with_cause = shares["shares"] | {cause: float(of_file.score[0]) - verdict["score"]}
            shares["shares"] = dict(sorted(with_cause.items(), key=lambda share: -share[1]))
            verdict |= {key: vars(of_file)[key].tolist()[0] for key in _OF_A_FILE}
        return Explanation(
            image=pixels,
            threshold=self.calibration.threshold,
            clean_scores=self.calibration.scores,
            evidence=evidence_map(self.score, pixels, self.device),
            **verdict,
            **shares,
        )

    def _one_image(
        self, image: Images | str | PathLike[str] | bytes | Image.Image
    ) -> tuple[np.ndarray, Verdicts]:
        """Return the image, or a file's most suspect reading, as C x H x W floats, and the file's verdict."""
        images = self.read([image]) if isinstance(image, File) else image
        images = images[None] if getattr(images, "ndim", None) == len(self.shape) else images
        check_layout(images, self.shape)
        if len(images) != 1:
            raise InputError(f"An explanation is of one image, and there are {len(images)}.")
        verdicts = self.scan(images)
        if isinstance(images, np.ndarray) and len((file := readings_in(images)[0]).pixels) > 1:
            of_frame = file.pixels[file.frames == verdicts.frame[0]]
            images = of_frame[[self.scan(of_frame).score.argmax()]]
        return as_floats(images)[0].clip(0, 1), verdicts

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the detector to a folder that `bater.load` opens: `detector.json` and safetensors files.

        The folder holds the weights, the weight draws, the references and the calibration scores, but no
        code. It appears whole or not at all. Only its owner can read it, and git ignores it, because whoever
        has a detector can craft images that pass it.

        Args:
            folder: Where to save. It is created if need be, and a detector that it holds is replaced.

        Raises:
            InputError: `folder` is a file, is read-only or a mount point, or holds something that is no part
                of a detector. Or the detector was recalibrated, and `dvc repro` would erase `folder`.
            OSError: The disk is full, or the folder above cannot be written. What was there stays.
        """
        if self._recalibrated:
            require_outside_dvc_outputs(Path(folder))
        with_draws = any(signal.reads_passes for signal in self._scorer.signals.values())
        stored = {name: self.models[name] for name in (CLASSIFIER, *self.description.other_networks)}
        parts = model_parts(stored, with_draws or self.classifier.original is None) | {
            "references": {"labels": self._references.labels, **self._references.summaries},
            "projections": self._projections,
        }
        arrays = {
            part: {name: each.detach().cpu().numpy() for name, each in tensors.items()}
            for part, tensors in parts.items()
        }
        write_detector(Path(folder), self.description, self.calibration, arrays)


def load(
    folder: str | PathLike[str], network: nn.Module | None = None, device: str | torch.device = "auto"
) -> Detector:
    """Open a detector's folder. `bater.load` documents the arguments."""
    target = resolve_device(device)
    survive_forks()
    # Whatever modes the caller is in, the tensors must be fit for any later call.
    with (
        torch.inference_mode(False),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.autocast(target.type, enabled=False),
        repeatable_kernels(target),
    ):
        return read_whole(Path(folder), lambda stored: _detector_in(stored, network, target))


def _detector_in(stored: DetectorFolder, network: nn.Module | None, target: torch.device) -> Detector:
    if network is not None:
        require_custom(stored.description.network)
    if absent := [name for name in stored.description.signals if name not in signal_names()]:
        raise InputError(
            f"The detector in {stored.folder} reads the signal {absent[0]!r}, which this bater lacks. Copy "
            "that signal's file into bater/signals/ from where the detector was fitted, or upgrade bater."
        )
    models = {name: model.to(target) for name, model in read_models(stored, network).items()}
    if stored.description.smoothing is not None:
        from bater.detectors.smoothed import SmoothedDetector  # late, since it builds on this module

        return SmoothedDetector(stored.description, models, stored.calibration())
    summaries = {name: values.to(target) for name, values in read_tensors(stored.file("references")).items()}
    projections = read_tensors(stored.file("projections"))
    try:
        references = References(summaries.pop("labels"), summaries)
        return Detector(stored.description, models, references, projections, stored.calibration())
    except KeyError as error:
        raise InputError(f"The files in {stored.folder} do not belong together: no {error}.") from None


def require_custom(spec: NetworkSpec) -> None:
    """Raise an InputError unless the detector was fitted for a custom network, which the caller passes.

    Ignoring a network that was passed would let the caller believe that their network gives the labels.
    """
    if spec.name != CUSTOM:
        raise InputError(f"This detector holds its own network, {spec.name!r}. Do not pass one in.")
