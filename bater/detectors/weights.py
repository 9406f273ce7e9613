"""A detector's networks as stored tensors. The draws themselves are kept: seeds differ between machines."""

import torch
from torch import nn

from bater.core.errors import InputError, listing
from bater.detectors.folder import DetectorFolder
from bater.networks.bayesian import BayesianNetwork, noisy_parameters
from bater.networks.classifier import load_classifier
from bater.networks.ensemble import Ensemble

# Far above the float rounding between devices, and far below the effect of another activation or scaling.
_PROBE_TOLERANCE = 2e-3


@torch.no_grad()
def ensemble_parts(ensemble: Ensemble) -> dict[str, dict[str, torch.Tensor]]:
    """The tensors to save of an ensemble: one whole network, the other draws, and an output to check."""
    base = ensemble.passes[0] if ensemble.original is None else ensemble.original
    draws = {
        f"{number}/{name}": weight
        for number, member in enumerate(ensemble.passes)
        for name, weight in noisy_parameters(member).items()
        if member is not base
    }
    images = base.probe_images()
    probe = {"images": images, "log_probabilities": _in_float32(ensemble, images)}
    second = {} if ensemble.second is None else {"second": ensemble.second.body.state_dict()}
    return {"network": base.body.state_dict(), "draws": draws, "probe": probe, **second}


@torch.no_grad()
def read_ensemble(stored: DetectorFolder, custom: nn.Module | None) -> Ensemble:
    """Rebuild a saved detector's ensemble on the CPU.

    The network's code comes from the caller or a library, so it is checked against a stored output.
    """
    ensemble = _ensemble(stored, custom)
    if absent := [name for name in stored.description.layers if name not in ensemble.layer_sizes]:
        raise InputError(
            f"The detector in {stored.folder} reads the layers {listing(absent)}, "
            "which this network does not run."
        )
    probe = stored.tensors("probe")
    found, expected = _in_float32(ensemble, probe["images"]), probe["log_probabilities"]
    if not torch.allclose(found, expected, rtol=_PROBE_TOLERANCE, atol=_PROBE_TOLERANCE):
        raise InputError(
            f"This network takes the weights in {stored.folder}, but computes something else than the one "
            "that the detector was fitted for. Use the same code, or fit the detector again."
        )
    return ensemble


def _in_float32(ensemble: Ensemble, images: torch.Tensor) -> torch.Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return ensemble(images)


def _ensemble(stored: DetectorFolder, custom: nn.Module | None) -> Ensemble:
    spec = stored.description.network
    base = BayesianNetwork(load_classifier(spec, stored.tensors("network"), stored.folder, custom), {})
    second = load_classifier(spec.second, stored.tensors("second"), stored.folder) if spec.second else None
    # The saved network is the user's own in unchanged mode, and otherwise the first pass.
    unchanged = spec.mode == "unchanged"
    numbers = range(0 if unchanged else 1, 1 if spec.mode == "twin" else stored.description.sample.passes)
    noisy, draws = noisy_parameters(base.classifier), stored.tensors("draws")
    expected = {f"{number}/{name}": weight.shape for number in numbers for name, weight in noisy.items()}
    if {key: weight.shape for key, weight in draws.items()} != expected:
        raise InputError(f"The weight draws in {stored.folder} do not fit the network.")
    saved = base.classifier
    drawn = [base.fixed({name: draws[f"{number}/{name}"] for name in noisy}) for number in numbers]
    return Ensemble(drawn, saved, second) if unchanged else Ensemble([saved, *drawn])
