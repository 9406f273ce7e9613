"""Predict the effect of deleting or repeating each row, from each logistic head's Laplace posterior."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from bater.audit.detector.refit import FittingRows, Refit
from bater.audit.exact import Contrast
from bater.audit.laplace import LaplaceLogistic
from bater.audit.local import STEPS
from bater.fitting.heads import CLEAN, Rows, inverse_root
from bater.runtime.alarms import LogisticHead

_FLAT_PRECISION = 1e-4


def predicted_changes(rows: FittingRows, refit: Refit, gradient: np.ndarray) -> np.ndarray:
    """Predict how deleting or repeating each row changes a function of the logistic heads' parameters.

    `gradient` is that function's gradient in the parameters.

    The heads of `detector.traces` are left out, since a refit checks each prediction.
    The result is 2 x rows: for one copy fewer of each row, then for one more.
    """
    features, kinds = refit.regression.features, rows.split.kinds
    values = np.vstack([part[features].to_numpy(float) for part in rows.parts.values()])
    columns = {column.name: column for column in rows.tables.columns}
    of_channel = np.array([columns[name].of_channel for name in features])
    all_rows = Rows(
        values, kinds, rows.split.sources, of_channel, rows.split.recipe.invariance, rows.split.clean_weight
    )
    per_attack = rows.settings.rules == "per_attack"
    fitted_on = [[attack] for attack in refit.attacks] if per_attack else [refit.attacks]
    predicted = np.zeros((2, len(rows)))
    for head, attacks, slope in zip(refit.heads, fitted_on, gradient, strict=False):
        seen = np.isin(kinds, [CLEAN, *attacks])
        predicted[:, seen] += _through_head(head, slope, all_rows[seen], refit.weights[seen])
    return predicted


def _through_head(head: LogisticHead, slope: np.ndarray, rows: Rows, weights: np.ndarray) -> np.ndarray:
    """Predict the changes, 2 x rows, that act through one logistic head and the rows it was fitted on."""
    values, kinds, clean = rows.values, rows.kinds, rows.clean
    coefficients = np.array(list(head.weights.values()))
    centre, scale = values[clean].mean(0), values[clean].std(0)
    used = (coefficients != 0) & (scale > 0)
    design = np.column_stack([np.ones(len(values)), (values - centre)[:, used] / scale[used]])
    direction = np.append(slope[0], (slope[1:] - slope[0] * centre)[used] / scale[used])

    # Each row's sample weight in the fit: the clean images have their share, and the attacks the rest.
    names, kind = np.unique(kinds, return_inverse=True)
    shares = np.where(clean, rows.clean_weight, (1 - rows.clean_weight) / (len(names) - 1))
    shares = shares * weights.sum() / np.bincount(kind, weights)[kind]

    residuals = ~clean - expit(values @ coefficients + head.bias)
    likelihood_gradient = (weights * shares * residuals) @ design[:, 1:]
    standardised, spreads = (coefficients * scale)[used], np.outer(scale[used], scale[used])
    invariance = weights.sum() * rows.invariance_penalty()[np.ix_(used, used)] / spreads
    rest = _prior_precision(
        standardised, likelihood_gradient - invariance @ standardised, rows.of_channel[used]
    )
    # In this basis the prior is a standard normal.
    basis = block_diag(_FLAT_PRECISION**-0.5, inverse_root(np.diag(rest) + invariance))
    posterior = LaplaceLogistic(design @ basis, ~clean, np.ones(len(basis)))
    local = Contrast(posterior, direction @ basis).at(weights * shares)
    # Each kind keeps its share, so what one row gains is taken from the others of its kind.
    of_kind = (np.bincount(kind, weights * shares * local.gradient) / np.bincount(kind, weights))[kind]
    return np.array([local.change(step * shares) - step * of_kind for step in STEPS])


def _prior_precision(
    coefficients: np.ndarray, likelihood_gradient: np.ndarray, of_channel: np.ndarray
) -> np.ndarray:
    """Recover the prior precision of each coefficient, which the fit tunes but does not store.

    At the mode, precision x coefficient equals the gradient of the log likelihood.
    """
    precision = np.empty(len(coefficients))
    for group in filter(np.any, (of_channel, ~of_channel)):
        precision[group] = (
            likelihood_gradient[group] @ coefficients[group] / (coefficients[group] @ coefficients[group])
        )
    return np.maximum(precision, _FLAT_PRECISION)
