seed: 0
device: auto
data:
  name: custom
  path: images.npz
  size:
  - 16
  - 16
  channels: 1
  white_level: 0
  classes: []
  holdout: 0.4
  calibration: 60
  fit_share: 0.5
  train_limit: 0
  test_limit: 0
model:
  name: lenet
  mode: bayesian
  width: 0.2
  pretrained: true
  weights: ''
  mean: []
  std: []
  initial_log_std: -5.0
  relative_std: 0.02
served:
  enabled: false
  labels: ''
  class_names: ''
  resize: []
  crop: []
  interpolation: ''
  upright: auto
  max_side: 800
  second_network: timm/mobilenetv3_small_100.lamb_in1k
train:
  epochs: 12
  batch_size: 32
  optimiser: adam
  lr: 0.01
  deviations: auto
  std_lr: 0.0
  kl_weight: 0.01
  prior_std: 0.05
  shift: 0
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
  eps: 0.35
  round_to_8_bits: true
  batch_size: 128
  extra: {}
  fgsm:
    images: 0
    draws: 1
  pgd:
    images: 0
    draws: 1
    steps: 5
    relative_step: 0.3333
    stop_below: 0.0
  cw:
    images: 60
    draws: 2
    steps: 20
    searches: 1
    step_size: 0.2
    initial_const: 1.0
    confidence: 0.0
    hold: 0.75
  sparse:
    norms:
    - l1
    - l0
    images: 4
    draws: 2
    steps: 3
    l1_eps: 25.0
sample:
  passes: 2
  blocks: 128
  pca: 0
  keep_raw: false
  noise_draws: 32
references:
  per_class: 10
features:
  distance: wasserstein
  reduce: min
detector:
  name: invariant_fast
  rules: per_attack
  evaluation_only: []
  layers: auto
  selection: greedy
  max_layers: 3
  max_share: 0.25
  corruptions: auto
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
  queries: 150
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
  votes: 40
  draws: 40
  alpha: 0.001
  radii:
  - 0.25
  - 0.5
  - 0.75
  images: 4
  attack_steps: 2
  attack_draws: 2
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
  smoothing:
  - 0.25
  audits: []
