# bater's docs/parameters.md explains each value. `bater preset NAME` rewrites them all.
seed: 0
device: auto  # auto, cpu, cuda or cuda:N

data:
  name: mnist-5k
  path: ''  # your own images; when empty, the set called `name`
  size: [28, 28]  # height, width
  channels: 1
  classes: []  # the classes to keep, in label order; empty keeps all
  holdout: 0.4  # share held out when the data has no test or val split
  calibration: 500  # held-out images that set the alarm's threshold
  fit_share: 0.2  # of the other held-out images; the rest evaluate
  train_limit: 0  # 0 takes all
  test_limit: 0

model:
  name: lenet  # lenet, vgg16, timm/NAME, torchvision/NAME or FILE.py:FUNCTION
  mode: bayesian  # bayesian, twin (no weight noise) or unchanged (your weights predict, frozen)
  width: 1.0  # lenet and vgg16
  pretrained: true  # timm and torchvision
  weights: ''  # a safetensors file to start from
  mean: []  # normalisation, one value a channel; empty takes the network's usual one
  std: []
  initial_log_std: -5.0  # weight noise of a new network
  relative_std: 0.02  # weight noise of a trained one, as a share of each filter's weights

train:
  epochs: 30
  batch_size: 128
  lr: 0.003
  kl_weight: 0.01
  prior_std: 0.05
  shift: 2  # augmentation, in pixels
  flip: false
  mixed_precision: false  # bfloat16, where the hardware has it

attack:
  eps: 0.3  # L-inf budget of FGSM and PGD, on pixels in [0, 1]
  round_to_8_bits: true
  batch_size: 128
  fgsm:
    images: 0  # 0 attacks all
    draws: 8  # weight draws behind each gradient
  pgd:
    images: 0
    draws: 4
    steps: 40
    relative_step: 0.3333  # as a share of eps
  cw:
    images: 500
    draws: 2
    steps: 100
    searches: 3
    step_size: 0.2
    initial_const: 1.0
    confidence: 0.0
    hold: 0.75  # lengthen the change until it fools this share of fresh draws

sample:
  passes: 4
  blocks: 128  # sorted values are averaged in this many blocks; 0 keeps all, for exact distances
  pca: 0  # components; 0 is off
  keep_raw: false  # also store every activation of every pass

references:
  per_class: 400

features:
  distance: wasserstein  # or kl
  reduce: min  # min, mean or pooled

detector:
  name: bater  # bater (as published) or channels
  rules: one  # one regression for all attacks, or per_attack, with their odds summed
  layers: auto  # or a list of names
  selection: greedy  # greedy or ranked, for auto
  max_layers: 3
  max_share: 0.25  # of all layers' values; sorting them is most of a scan's extra time
  fpr: 0.05  # share of clean images to flag

evaluate:
  resamples: 1000
