# A model that you already serve, on your photos. `bater init --model` starts from this.
data:
  name: photos
  channels: 3
  holdout: 1.0
  calibration: 250
  fit_share: 0.55
  test_limit: 100000
model:
  name: timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf
  mode: unchanged
served:
  enabled: true
train:
  epochs: 0
attack:
  eps: 0.0157
  batch_size: 8
  extra:
    pgd_faint: {foolbox: LinfPGD, eps: 0.004, options: {steps: 10, rel_stepsize: 0.25}, images: 200}
    jpeg: {method: jpeg, eps: 4/255, images: 240}
    patch: {method: patch, eps: 0.05, options: {steps: 20}, images: 200}
    smooth: {method: smooth, eps: 8/255, images: 120}
    colour: {method: colour, eps: 16/255, images: 120}
    transfer: {method: transfer, eps: 16/255, images: 200}
  fgsm: {images: 480}
  pgd: {images: 160, steps: 10, relative_step: 0.25}
  cw: {images: 160, steps: 40, searches: 1, step_size: 0.002, initial_const: 0.1}
  sparse: {images: 32, steps: 20, l1_eps: 100.0}
witness:
  name: randomised
  side: 98
  eps: 0.0157
  epochs: 18
  batch_size: 32
  lr: 0.00005
  steps: 2
sample:
  passes: 1
detector:
  name: photo
  evaluation_only: [smooth, colour]
  traces: [patch, transfer]
  corruptions: [noise, jpeg, blur, brightness, contrast, resize, saturation, posterise, marks, border]
adaptive:
  attacks: [witness]
  images: 50
  steps: 30
  restarts: 1
  queries: 30
