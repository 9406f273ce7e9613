"""Adding to a served model what the photo detector needs: weight noise, and a small second network."""

from collections import Counter

import numpy as np
import torch

from bater.core.errors import InputError
from bater.core.progress import counted
from bater.data.store import TRAIN, ImageTable
from bater.models.bayesian import BayesianNetwork, make_bayesian
from bater.models.catalogue import build_body
from bater.models.classifier import Classifier
from bater.models.layers import record_channel_axes
from bater.models.loaders.load import load_served
from bater.models.model import at_size
from bater.models.tensors import to_unit_range
from bater.runtime.description import NetworkSpec
from bater.settings import ModelSettings, ServedSettings, Settings

FEWEST_PHOTOS_FOR_A_HEAD = 20
# A saved detector holds each pass's draw, so this bounds a pass at 12 MB, however large the model is.
_NOISY_WEIGHTS = 3_000_000
# Two networks with the same classes agree on most photos, and others hardly on any.
_LEAST_AGREEMENT = 0.1
_MOST_SHARED = 0.75
# A second network gets a small model's inputs at their own size, down to this side.
_LEAST_SIDE = 160
_BATCH_SIZE, _MOST_PHOTOS = 16, 500


def served_network(classifier: Classifier, settings: Settings, train: ImageTable) -> BayesianNetwork:
    """Return the served model with noise on its first weights, a second network and the table's classes."""
    name, classes = settings.served.second_network, {"classes": train.info.classes}
    classifier = Classifier(classifier.spec.model_copy(update=classes), classifier.body).eval()
    second = second_network(name, classifier, train) if name else None
    classifier.spec = classifier.spec.model_copy(
        update={"second": None if second is None else second.spec, "noisy_weights": _NOISY_WEIGHTS}
    )
    record_channel_axes(classifier)
    network = make_bayesian(classifier, settings.model.relative_std)
    network.second = second
    return network


def published_second(name: str) -> Classifier:
    """Load the timm model of this name, with its published weights and classes."""
    try:
        classifier = load_served(
            ModelSettings(name=name, mode="unchanged"), ServedSettings(), None, None
        ).classifier
    except InputError as error:
        raise InputError(f"The second network (served.second_network) cannot be used. {error}") from None
    # It gets the served model's pixels, so its own preprocessing is of no use.
    return Classifier(classifier.spec.model_copy(update={"preprocessing": None}), classifier.body).eval()


@torch.no_grad()
def shares_classes(second: Classifier, served: Classifier, images: torch.Tensor) -> bool:
    """Return whether two classifiers have the same classes, by their count and answers on the images."""
    if len(second.spec.classes) != len(served.spec.classes):
        return False
    if not len(images):
        return True
    same = second(at_size(images, second.spec.shape)).argmax(1) == served(images).argmax(1)
    return bool(same.float().mean() >= _LEAST_AGREEMENT)


def shares_architecture(second: Classifier, served: Classifier) -> bool:
    """Return whether the served model has most of the second network's convolutions, by their shapes."""
    own, other = (
        Counter(each.shape for each in one.parameters() if each.ndim == 4) for one in (second, served)
    )
    return (own & other).total() > _MOST_SHARED * own.total()


def require_photos_for_a_head(second: Classifier, classes: int, photos: int) -> None:
    """Raise an InputError if the second network needs a new head, and `photos` are too few to fit one."""
    if classes != len(second.spec.classes) and photos < FEWEST_PHOTOS_FOR_A_HEAD:
        raise InputError(
            f"The model has {classes} classes and served.second_network has {len(second.spec.classes)}, "
            f"so that needs a new head. It takes {FEWEST_PHOTOS_FOR_A_HEAD} training photos, and there are "
            f"{photos}. Lower data.holdout, to 0.75 for instance."
        )


@torch.no_grad()
def second_network(name: str, served: Classifier, train: ImageTable) -> Classifier:
    """Load the published second network, and fit it a new head if its classes are not the served model's.

    That head is a ridge regression on the served model's logits for the training photos. It needs no labels.
    """
    second = published_second(name).to(served.device)
    require_photos_for_a_head(second, len(served.spec.classes), len(train))
    side = max(*served.spec.shape[1:], _LEAST_SIDE)
    if side < second.spec.shape[1] and not second.body.pretrained_cfg["fixed_input_size"]:  # type: ignore[index]
        second.spec = second.spec.model_copy(update={"shape": (second.spec.shape[0], side, side)})
    first = next(train.batches(2 * _BATCH_SIZE), train.file.schema_arrow.empty_table())
    if shares_classes(second, served, to_unit_range(train.pixels(first), served.device)):
        return second
    features, logits = [], []
    hook = second.body.get_classifier().register_forward_pre_hook(  # type: ignore[operator]
        lambda _, inputs: features.append(inputs[0].flatten(1).cpu().numpy())
    )
    with hook:
        chosen = train.first(TRAIN, _MOST_PHOTOS)
        for rows in counted(train.batches(_BATCH_SIZE, chosen), "second network", int(chosen.sum())):
            images = to_unit_range(train.pixels(rows), served.device)
            second(at_size(images, second.spec.shape))
            logits.append(served(images).cpu().numpy())
    from sklearn.linear_model import RidgeCV  # late, since it adds a second to each start

    targets = np.concatenate(logits)
    ridge = RidgeCV(np.logspace(-2, 5, 15)).fit(
        np.concatenate(features), targets - targets.mean(1, keepdims=True)
    )
    return _with_head(second, served.spec, ridge.coef_, ridge.intercept_)


def _with_head(second: Classifier, served: NetworkSpec, weight: np.ndarray, bias: np.ndarray) -> Classifier:
    spec = second.spec.model_copy(update={"classes": served.classes})
    body = build_body(spec)
    head, name = body.get_classifier(), body.pretrained_cfg["classifier"]  # type: ignore[operator, index]
    fitted = {f"{name}.weight": torch.tensor(weight).view_as(head.weight), f"{name}.bias": torch.tensor(bias)}
    body.load_state_dict(second.body.state_dict() | fitted)
    return Classifier(spec, body).to(second.device).eval()
