"""Grouping features into the signals that a person can read."""

import re

from bater.detectors.method import layer_of

# A pattern for the start of a feature's name after its layer, and its signal.
_SIGNALS = {
    r"(log_)?(doubt|margin)$|logit_spread$": "margin of the prediction",
    r"odds_against$": "confidence of the prediction",
    r"boundary_distance$": "distance to another class",
    r"entropy_": "predictive entropy",
    r"contrast_": "response to more contrast",
    r"shift_": "response to a shift",
    r"smooth_": "response to smoothing",
    r"shrink_": "response to shrinking",
    r"impulse_": "isolated pixels and thin lines",
    r"second_": "second network's opinion",
    r"pass\d+_": "noisy passes' opinion",
    r"wavelet_": "energy of fine detail",
    r"(log_)?distance$": "distance to the class",
    r"(mean|deviation|roughness)\[": "texture",
    r"(own|rival)$": "channel statistics",
}


def signal_of(feature: str) -> str:
    """The signal that a feature belongs to. An unknown feature is its own, with its channels and options."""
    what, layer = feature.rpartition("/")[2], layer_of(feature)
    known = (signal for pattern, signal in _SIGNALS.items() if re.match(pattern, what))
    signal = next(known, re.split(r"[@\[]", what)[0])
    return f"{signal} in {layer}" if layer else signal
