# A pretrained ResNet-18, made Bayesian and fine-tuned on a few thousand photos at 64 px.
data:
  name: imagenet-pets
  size: [64, 64]
  channels: 3
  calibration: 150
  fit_share: 0.3
model:
  name: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
train:
  epochs: 6
  batch_size: 64
  lr: 0.004
  kl_weight: 0.001
  shift: 4
  flip: true
  mixed_precision: true
attack:
  eps: 0.01
  batch_size: 64
  pgd:
    steps: 10
    relative_step: 0.25
  cw:
    images: 128
    steps: 50
    searches: 2
    step_size: 0.01
    initial_const: 0.1
references:
  per_class: 200
adaptive:
  queries: 50
