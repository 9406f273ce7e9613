# All 70,000 MNIST digits, from IDX files under data.path or by download.
data:
  name: mnist
train:
  epochs: 8
  kl_weight: 0.1
attack:
  cw:
    images: 2000
  extra:
    pgd_weak:
      foolbox: LinfPGD
      options: {steps: 40, rel_stepsize: 0.3333}
      eps: 0.1
    cw_10:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 10, steps: 100, binary_search_steps: 3, stepsize: 0.2, initial_const: 1.0}
      images: 2000
      draws: 2
    cw_20:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 20, steps: 100, binary_search_steps: 3, stepsize: 0.2, initial_const: 1.0}
      images: 2000
      draws: 2
    ead:
      foolbox: EADAttack
      options: {steps: 200, binary_search_steps: 3, initial_const: 1.0}
      images: 1000
      draws: 2
    boundary:
      foolbox: BoundaryAttack
      options: {steps: 5000}
      images: 1000
detector:
  evaluation_only: [ead, boundary]
