"""How far one class leads the others. The classes are the last axis of logits or log probabilities."""

import torch


def margin(logits: torch.Tensor, classes: torch.Tensor | None = None) -> torch.Tensor:
    """The logit of each row's class less the highest other one, shaped like `classes`.

    It is negative where another class is predicted. With no `classes` it is that of the predicted class.
    """
    own, others = _own_and_others(logits, logits.argmax(-1) if classes is None else classes)
    return own - others.amax(-1)


def log_odds(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """log p / (1 - p) of each row's class. Unlike log p, it keeps its gradient where p rounds to 1."""
    own, others = _own_and_others(logits, classes)
    return own - others.logsumexp(-1)


def _own_and_others(logits: torch.Tensor, classes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    places = classes[..., None]
    return logits.gather(-1, places)[..., 0], logits.scatter(-1, places, -torch.inf)
