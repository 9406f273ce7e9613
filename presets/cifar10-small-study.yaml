# cifar10-small's detector against longer adaptive attacks and every baseline. It is meant for a GPU.
data:
  name: cifar10
  size: [32, 32]
  channels: 3
model:
  name: vgg16
  width: 0.25
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.247, 0.2435, 0.2616]
train:
  epochs: 14
  kl_weight: 0.1
  lr: 0.004
  shift: 2
  flip: true
  mixed_precision: true
attack:
  batch_size: 2048
  eps: 0.03
  pgd:
    steps: 10
  cw:
    images: 1500
    searches: 2
    step_size: 0.01
    initial_const: 0.1
adaptive:
  images: 500
  steps: 60
  restarts: 6
  queries: 300
experiments:
  detectors: [bater, kd, lid, odd, jtla, mahalanobis, dknn, trust]
  evasion_eps: [0.004, 0.008, 0.016, 1]
