# mnist's detector against unseen attacks, longer adaptive ones and every baseline. It is meant for a GPU.
data:
  name: mnist
train:
  epochs: 8
  kl_weight: 0.1
attack:
  batch_size: 2048
  cw:
    images: 1500
  extra:
    cw_10:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 10, steps: 100, stepsize: 0.2, initial_const: 1.0, binary_search_steps: 3}
      images: 1500
      draws: 2
    cw_20:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 20, steps: 100, stepsize: 0.2, initial_const: 1.0, binary_search_steps: 3}
      images: 1500
      draws: 2
    pgd_weak:
      foolbox: LinfPGD
      options: {steps: 40, rel_stepsize: 0.3333}
      eps: 0.1
      images: 0
    ead:
      foolbox: EADAttack
      options: {steps: 200, binary_search_steps: 3, initial_const: 1.0}
      images: 1000
      draws: 2
    boundary:
      foolbox: BoundaryAttack
      options: {steps: 3000}
      images: 800
      draws: 2
detector:
  evaluation_only: [pgd_weak, ead, boundary]
adaptive:
  images: 500
  steps: 60
  restarts: 6
  queries: 300
experiments:
  detectors: [bater, kd, lid, odd, jtla, mahalanobis, dknn, trust]
  evasion_eps: [0.1, 0.2, 0.4, 1]
