# A pretrained ResNet-18, made Bayesian and briefly fine-tuned on CIFAR-10, which it was not trained on.
data:
  name: cifar10
  calibration: 2000
  size: [32, 32]
  channels: 3
model:
  name: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
train:
  epochs: 2
  batch_size: 256
  lr: 0.003
  kl_weight: 0.001
  flip: true
  mixed_precision: true
attack:
  eps: 0.03
  batch_size: 256
  fgsm:
    images: 1500
  pgd:
    images: 1500
    steps: 10
  sparse:
    l1_eps: 12.0
  cw:
    images: 256
    steps: 50
    searches: 2
    step_size: 0.01
    initial_const: 0.1
adaptive:
  queries: 50
