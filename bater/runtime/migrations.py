"""Reading the descriptions of detectors that earlier releases saved. No detector is fitted again."""

from typing import Any

# The signals behind each method of format 1. They stay as they are when a recipe changes.
_MARGINS = ["margin", "log_margin"]
_COMBINED = [*_MARGINS, "entropy", "mutual_information", "transforms", "log_wasserstein", "textures"]
_PHOTO_FAST = [*_MARGINS, "logit_spread", "second_network", "wavelets", "photo_textures"]
_SIGNALS = {
    "bater": ["wasserstein"],
    "channels": ["wasserstein", "channel_statistics"],
    "combined": _COMBINED,
    "invariant": [*_COMBINED, "impulses"],
    "invariant_fast": [*_MARGINS, "entropy", "transforms", "textures", "impulses"],
    "photo": [*_PHOTO_FAST, "noisy_passes"],
    "photo_fast": _PHOTO_FAST,
    "smoothing": [],
}
_WITHOUT_LAYERS = {*_MARGINS, "entropy", "mutual_information", "transforms", "impulses", "logit_spread"}
_WITHOUT_LAYERS |= {"second_network", "wavelets", "noisy_passes"}


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Convert the `detector` section of a detector.json to format 2. The tensors need no change."""
    new, network = dict(old), dict(old["network"])
    method, heads, second = old["method"], old["regression"]["rules"], network.pop("second", None)
    signals = _SIGNALS.get(method, [method])
    named = (feature.rpartition("/")[0] for head in heads for feature in head["weights"])
    layers = new.pop("sampled_layers", None) or list(dict.fromkeys(filter(None, named)))
    return new | {
        "network": network,
        "other_networks": {"second": second} if second else {},
        "signals": {name: [] if name in _WITHOUT_LAYERS else layers for name in signals},
        "regression": {"alarms": {method: {"heads": heads}}},
    }
