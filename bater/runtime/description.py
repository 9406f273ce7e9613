"""The descriptions of a saved network and a saved detector: everything that is not a tensor."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from bater.runtime.alarms import Regression
from bater.runtime.multi_label import MultiLabel
from bater.settings import FeatureSettings, Mode, Positive, Preprocessing, SampleSettings
from bater.settings.certify import Votes

CUSTOM, ONNX = "custom", "onnx"


class NetworkSpec(BaseModel):
    """Everything but the weights that is needed to build a network again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    width: float = 1.0
    mode: Mode = "bayesian"
    classes: list[str]
    shape: tuple[int, int, int]
    mean: list[float] = [0.0]
    std: list[float] = [1.0]
    # Of the published weights that it holds or started from. Empty if no published model is named.
    licence: str = ""
    # data.white_level, with which its images were read.
    white_level: int = 0
    # Whether a library's network of fixed input size is built for `shape`, and not for its published size.
    resized: bool = False
    # Whether GoogLeNet or Inception keeps the heads that only its own training recipe uses.
    auxiliary_heads: bool = True
    # Whether the network is built with one output for its two classes.
    one_logit: bool = False
    # The layers whose channels lie neither as in N x C x H x W nor as in N x tokens x C, with their axis.
    channel_axes: dict[str, Literal[1, -1]] = {}
    # The rest is for a served model. `config` is a Hugging Face or timm folder's, as plain data.
    preprocessing: Preprocessing | None = None
    config: dict[str, Any] | None = None
    second: "NetworkSpec | None" = None
    # How many weights get noise, counted from the input. 0 is all.
    noisy_weights: int = 0
    # With it, `classes` are the sets of labels.
    multi_label: MultiLabel | None = None
    # Why an ONNX model has no gradient, if it has none.
    no_gradient: str = ""

    @property
    def output_names(self) -> list[str]:
        """What the model gives probabilities of: its classes, or a multi-label model's labels."""
        return self.multi_label.labels if self.multi_label else self.classes

    @property
    def outputs(self) -> int:
        """The `num_classes` that the network is built with."""
        return 1 if self.one_logit else len(self.output_names)

    def describe_input(self) -> str:
        """Return a served model's preprocessing and normalisation in a few words."""
        assert self.preprocessing is not None
        mean, std = (", ".join(f"{value:.3g}" for value in each) for each in (self.mean, self.std))
        return f"{self.preprocessing.describe()}, normalise by mean {mean} and std {std}"


class Smoothing(BaseModel):
    """The deviation of the noise on each pixel, and the number of noisy copies that vote on an image."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    noise: Positive
    votes: Votes


class Randomisation(BaseModel):
    """A randomised witness's views: the crop's share of the side, the largest turn, and the pixels' noise.

    `offsets` are subtracted from the logits of a view.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    sides: tuple[float, float] = (0.74, 0.89)
    degrees: float = 15.0
    noise: float = 0.1
    offsets: list[float] = [0.0]


class Description(BaseModel):
    """A detector's networks and alarms. `method` names its recipe, and `signals` has each one's layers."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: str
    network: NetworkSpec
    # By their names, which are also those of their files.
    other_networks: dict[Annotated[str, Field(pattern=r"^[a-z_]+$")], NetworkSpec] = {}
    sample: SampleSettings
    features: FeatureSettings
    signals: dict[str, list[str]]
    regression: Regression
    smoothing: Smoothing | None = None
    randomisation: Randomisation | None = None

    @property
    def layers(self) -> list[str]:
        """The layers that any signal reads."""
        return list(dict.fromkeys(layer for layers in self.signals.values() for layer in layers))
