seed: 0
device: auto
data:
  name: photos
  path: images
  size:
  - 28
  - 28
  channels: 3
  white_level: 0
  classes: []
  holdout: 0.75
  calibration: 40
  fit_share: 0.55
  train_limit: 500
  test_limit: 2000
model:
  name: timm/test_efficientnet_gn.r160_in1k
  mode: unchanged
  width: 1.0
  pretrained: true
  weights: weights.safetensors
  mean: []
  std: []
  initial_log_std: -5.0
  relative_std: 0.02
served:
  enabled: true
  labels: ''
  class_names: ''
  resize:
  - 36
  crop:
  - 32
  - 32
  interpolation: ''
  upright: auto
  max_side: 800
  second_network: timm/test_efficientnet.r160_in1k
train:
  epochs: 0
  batch_size: 128
  optimiser: adam
  lr: 0.003
  deviations: auto
  std_lr: 0.0
  kl_weight: 0.01
  prior_std: 0.05
  shift: 2
  flip: false
  mixed_precision: false
  averaging: 0.0
  validation: 0
  objective: surrogate
  trades_beta: 6.0
  channel_draws: 1
  ramp: 0.2
  channel:
    kind: identity
    norm: linf
    eps: 0.3
    steps: 8
    noise: 0.0
    sees_label: true
    parts: []
    share: 1.0
attack:
  eps: 0.12
  round_to_8_bits: true
  batch_size: 32
  extra: {}
  fgsm:
    images: 480
    draws: 8
  pgd:
    images: 240
    draws: 4
    steps: 4
    relative_step: 0.5
    stop_below: 0.0
  cw:
    images: 16
    draws: 2
    steps: 8
    searches: 1
    step_size: 0.05
    initial_const: 10.0
    confidence: 0.0
    hold: 0.75
  sparse:
    norms:
    - l1
    - l0
    images: 4
    draws: 2
    steps: 3
    l1_eps: 100.0
sample:
  passes: 1
  blocks: 128
  pca: 0
  keep_raw: false
  noise_draws: 32
references:
  per_class: 400
features:
  distance: wasserstein
  reduce: min
detector:
  name: photo
  rules: per_attack
  evaluation_only: []
  layers: auto
  selection: greedy
  max_layers: 3
  max_share: 0.25
  corruptions:
  - noise
  - jpeg
  - blur
  - brightness
  - contrast
  - resize
  fpr: 0.05
  refit:
    rounds: 0
    images: 500
    steps: 30
    restarts: 3
adaptive:
  attacks:
  - selective
  images: 4
  steps: 3
  restarts: 1
  queries: 30
  joint_weight: 1.0
  targets: 0
  long_steps: 300
  outside: []
  outside_steps: 100
  outside_queries: 5000
  outside_targets: 9
  transfer_from: []
evaluate:
  resamples: 100
defences:
  compare: {}
  images: 200
  eps:
  - 1.0
  - 2.0
  - 3.0
  steps: 50
  outliers: ''
certify:
  votes: 100
  draws: 1000
  alpha: 0.001
  radii:
  - 0.25
  - 0.5
  - 0.75
  images: 200
  attack_steps: 20
  attack_draws: 16
audit:
  budget: 50
  max_repeats: 2
experiments:
  detectors: []
  networks: []
  passes: []
  noise_scales: []
  evasion_eps: []
  evasion_curve: []
  smoothing: []
  audits: []
