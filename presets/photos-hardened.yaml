# Pretrained weights, fine-tuned against attacks on your labelled photos. `bater init --harden` starts from this.
data:
  name: photos
  size: [96, 96]
  channels: 3
  holdout: 0.25
  calibration: 250
  fit_share: 0.45
model:
  name: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
train:
  epochs: 14
  batch_size: 64
  kl_weight: 0.001
  shift: 6
  flip: true
  mixed_precision: true
  validation: 100
  channel: {kind: noisy_step, eps: 4/255}
attack:
  eps: 4/255
  extra:
    jpeg: {method: jpeg, eps: 4/255, images: 400, draws: 1}
    patch: {method: patch, eps: 0.05, options: {steps: 20}, images: 400, draws: 1}
    smooth: {method: smooth, eps: 8/255, images: 200, draws: 1}
    colour: {method: colour, eps: 16/255, images: 200, draws: 1}
  fgsm: {images: 0, draws: 1}
  pgd: {images: 0, draws: 1, steps: 10}
  cw: {images: 48, draws: 1, steps: 50, searches: 2, step_size: 0.02}
  sparse: {images: 32, draws: 1, steps: 20, l1_eps: 50.0}
sample:
  passes: 1
references:
  per_class: 20
detector:
  name: photo_fast
  traces: [fgsm, pgd, patch]
  evaluation_only: [jpeg, smooth, colour]
  corruptions: [noise, jpeg, blur, brightness, contrast, resize]
adaptive:
  restarts: 2
  queries: 50
  outside: [apgd_targeted]
defences:
  compare:
    before: {twin: true, train: {epochs: 4, validation: 0, objective: surrogate, channel: {kind: identity}}}
  images: 16
  eps: [1.0]
  steps: 10
