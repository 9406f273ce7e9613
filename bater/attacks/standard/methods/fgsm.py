"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, arXiv 1412.6572)."""

import foolbox

from bater.attacks.standard.attack import LinfAttack


class Fgsm(LinfAttack):
    method = foolbox.attacks.LinfFastGradientAttack()


ATTACK = Fgsm
