"""Find the few rows that, deleted or repeated, would change what a Bayesian model concludes.

Wrap the model as a `WeightedPosterior`, choose an objective and `Limits`, and call `audit`.
`NumPyroPosterior` is in `bater.audit.nuts`, since it needs the `audit` extra.
"""

from bater.audit.confirmation import Certificate, Estimate, confirm
from bater.audit.conjugate import ConjugateRegression, NormalInverseGamma
from bater.audit.exact import Contrast, ExactKL
from bater.audit.laplace import LaplaceLogistic
from bater.audit.limits import Limits
from bater.audit.objectives import MMD, Decision, ForwardKL, Moments, feature_kernel, gaussian_kernel
from bater.audit.optimisers import ISCD, SGD, Adam, Newton, OneStep
from bater.audit.posterior import Draws, WeightedPosterior
from bater.audit.run import Finding, audit
from bater.audit.sensitivity import Influence, influence

__all__ = [
    "ISCD",
    "MMD",
    "SGD",
    "Adam",
    "Certificate",
    "ConjugateRegression",
    "Contrast",
    "Decision",
    "Draws",
    "Estimate",
    "ExactKL",
    "Finding",
    "ForwardKL",
    "Influence",
    "LaplaceLogistic",
    "Limits",
    "Moments",
    "Newton",
    "NormalInverseGamma",
    "OneStep",
    "WeightedPosterior",
    "audit",
    "confirm",
    "feature_kernel",
    "gaussian_kernel",
    "influence",
]
