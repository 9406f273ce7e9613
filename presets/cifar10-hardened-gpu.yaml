# WRN-28-10 trained by TRADES at 8/255, and attacked by all of AutoAttack. It is meant for a GPU.
data:
  name: cifar10
  calibration: 2000
  size: [32, 32]
  channels: 3
model:
  name: wide_resnet
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.247, 0.2435, 0.2616]
  initial_log_std: -6.0
train:
  deviations: gradient
  epochs: 40
  batch_size: 256
  optimiser: muon
  lr: 0.002
  kl_weight: 0.005
  shift: 4
  flip: true
  mixed_precision: true
  averaging: 0.05
  validation: 1000
  objective: trades
  ramp: 0.1
  channel: {kind: many_step, eps: 8/255, steps: 10}
attack:
  eps: 8/255
  batch_size: 512
  pgd: {steps: 10}
  cw: {searches: 2, step_size: 0.02}
  sparse: {l1_eps: 12.0}
sample:
  passes: 2
detector:
  name: margin
  rules: clean_only
adaptive:
  images: 1000
  outside: [apgd, apgd_targeted, fab, square]
experiments:
  evasion_curve: [0.2]
