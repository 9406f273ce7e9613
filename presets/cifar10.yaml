# The paper's CIFAR-10 setting: VGG16 at full width. It is meant for a GPU.
data:
  name: cifar10
  calibration: 2000
  size: [32, 32]
  channels: 3
model:
  name: vgg16
  mean: [0.4914, 0.4822, 0.4465]
  std: [0.247, 0.2435, 0.2616]
train:
  epochs: 80
  batch_size: 512
  kl_weight: 0.02
  lr: 0.003
  shift: 4
  flip: true
  mixed_precision: true
attack:
  eps: 0.03
  batch_size: 1024
  pgd:
    steps: 10
  sparse:
    l1_eps: 12.0
  cw:
    images: 1500
    searches: 2
    step_size: 0.01
    initial_const: 0.1
