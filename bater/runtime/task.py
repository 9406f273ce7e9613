"""`Task`: what a classifier decides, and which of its mistakes an attack counts as a success."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """Single-label classification, in which any wrong class counts.

    The methods take NumPy arrays, pandas columns or tensors, and return the same kind.
    """

    def decide(self, logits: Any) -> Any:
        """Return the predicted class for each row of logits or log probabilities."""
        return logits.argmax(-1)

    def fooled(self, predicted: Any, labels: Any) -> Any:
        """Return whether each prediction is a mistake that matters."""
        return predicted != labels

    def margin(self, logits: Any, labels: Any) -> Any:
        """Compute each label's lead in a tensor of logits. It is negative where the model is fooled."""
        places = labels[..., None]
        return logits.gather(-1, places)[..., 0] - logits.scatter(-1, places, -float("inf")).amax(-1)


SINGLE_LABEL = Task()
