"""An attack that is made on another network, by momentum (Dong et al., 2018), and saved as JPEG."""

import foolbox
import torch

from bater.attacks.preprocessing import behind_preprocessing
from bater.attacks.standard.rendered import BudgetedAttack, through_jpeg
from bater.core.errors import InputError
from bater.models.bayesian import BayesianNetwork

_QUALITY = 75


class Transfer(BudgetedAttack):
    """Attacks the detector's own second network within `eps`, which spoils that network's opinion too."""

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if network.second is None:
            raise InputError(f"attack.extra.{self.name}: transfer needs served.second_network.")
        other = behind_preprocessing(network.second, network.spec.preprocessing)
        return self.perturb(foolbox.PyTorchModel(other, (0, 1), network.device), images, labels)

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        method = foolbox.attacks.MIFGSM(rel_stepsize=2 / self.steps, steps=self.steps)
        return through_jpeg(method.run(model, images, labels, epsilon=self.eps), _QUALITY)


ATTACK = Transfer
