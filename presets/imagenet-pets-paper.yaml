# The paper's experiments on a slice of ImageNet: 11 dog and cat classes at 64 px. It is sized for 2 CPU cores.
data:
  name: imagenet-pets
  size: [64, 64]
  channels: 3
  calibration: 50
  fit_share: 0.3
model:
  name: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
train:
  epochs: 3
  batch_size: 64
  lr: 0.004
  kl_weight: 0.001
  shift: 4
  flip: true
  mixed_precision: true
attack:
  eps: 0.01
  batch_size: 64
  round_to_8_bits: false
  fgsm:
    images: 300
  pgd:
    images: 300
    steps: 10
    relative_step: 0.1
  sparse:
    norms: []
  cw:
    images: 150
    steps: 50
    searches: 1
    step_size: 0.01
    initial_const: 1.0
  extra:
    cw_10:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 10, steps: 50, stepsize: 0.01, initial_const: 1.0, binary_search_steps: 1}
      images: 150
      draws: 2
    cw_20:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 20, steps: 50, stepsize: 0.01, initial_const: 1.0, binary_search_steps: 1}
      images: 150
      draws: 2
    fgsm_02:
      foolbox: FGSM
      draws: 8
      eps: 0.02
      images: 200
    fgsm_03:
      foolbox: FGSM
      draws: 8
      eps: 0.03
      images: 200
    pgd_02:
      foolbox: LinfPGD
      options: {steps: 10, rel_stepsize: 0.1}
      eps: 0.02
      images: 150
    pgd_03:
      foolbox: LinfPGD
      options: {steps: 10, rel_stepsize: 0.1}
      eps: 0.03
      images: 150
references:
  per_class: 50
detector:
  name: bater
  rules: one
  max_share: 1.0
  evaluation_only: [cw_10, cw_20, fgsm_02, fgsm_03, pgd_02, pgd_03]
adaptive:
  attacks: [joint]
  restarts: 1
  steps: 30
  targets: 0
experiments:
  detectors: [bater, kd, lid, jtla]
