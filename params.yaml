# bater's docs/parameters.md explains each value. `bater preset NAME` rewrites them all.
seed: 0
device: auto  # auto, cpu, cuda or cuda:N

data:
  name: mnist-5k
  path: ''  # your own images; when empty, the set called `name`
  size: [28, 28]  # height, width; a served model has its own
  channels: 1
  white_level: 0  # white in images of over 8 bits, such as 4095 for 12 bits in 16; 0 takes the format's
  classes: []  # the classes to keep, in label order; empty keeps all
  holdout: 0.4  # share held out when the data has no test or val split
  calibration: 500  # held-out images that set the alarm's threshold
  fit_share: 0.2  # of the other held-out images; the rest evaluate
  train_limit: 0  # 0 takes all
  test_limit: 0

model:
  name: lenet  # lenet, vgg16, resnet, wide_resnet, timm/NAME, torchvision/NAME, hf/ORG/NAME, hf (a folder as weights) or FILE.py:FUNCTION
  mode: bayesian  # bayesian, twin (no weight noise) or unchanged (your weights predict, frozen)
  width: 1.0  # of the built-in networks
  pretrained: true  # start from the published weights
  weights: ''  # a safetensors file to start from
  mean: []  # normalisation, one value a channel; empty takes the network's usual one
  std: []
  initial_log_std: -5.0  # weight noise of a new network
  relative_std: 0.02  # weight noise of a trained one, as a share of each filter's weights

served:  # a model that you already serve keeps its weights, classes and preprocessing; see `bater init --model`
  enabled: false
  labels: ''  # a CSV of files and classes; with no labels, the model's answers stand in
  class_names: ''  # a text file with one name a line, for weights that name none
  resize: []  # [short side] or [height, width]; your own weights need this and the next two
  crop: []  # [height, width]
  interpolation: ''
  upright: auto  # whether the EXIF orientation is applied
  details: {}  # further steps, such as {bgr: true, letterbox: centre}; `bater init --preprocess` finds them
  multi_label: []  # for a multi-label model, the probability at which a label is on: one, or one a label
  protected_labels: []  # the labels of such a model that matter, up to 12; by default all
  max_side: 800  # larger photos are attacked at this size; 0 is no limit
  second_network: timm/mobilenetv3_small_100.lamb_in1k  # a small one, whose agreement the photo detector reads

train:
  epochs: 30
  batch_size: 128
  optimiser: adam  # or muon, which needs fewer epochs to harden a new network
  lr: 0.003
  deviations: auto  # how the weights' deviations learn: by curvature (auto, for a new network) or by gradient
  std_lr: 0.0  # their rate by gradient; 0 takes lr, at which they hardly move
  kl_weight: 0.01
  prior_std: 0.05
  shift: 2  # augmentation, in pixels
  flip: false
  mixed_precision: false  # bfloat16, where the hardware has it
  averaging: 0.0  # end with the weights' running average over about this share of the steps; 0 is off
  validation: 0  # training images to hold back and attack after each epoch; the best epoch is kept
  objective: surrogate  # or trades, ccat, or channel_likelihood for a threat model that does not see the label
  trades_beta: 6.0
  channel_draws: 1  # received copies of each image
  ramp: 0.2  # share of the training over which the threat model grows to full strength
  channel:  # the threat model that training hardens the network against
    kind: identity  # or gaussian, one_step, noisy_step, many_step, generator, mixture
    norm: linf  # or l2
    eps: auto  # follows attack.eps; or a number
    steps: 8
    noise: 0.0
    sees_label: true
    parts: []  # a mixture's threat models
    share: 1.0  # of a part, relative to the others

attack:  # `extra` takes more attacks, as NAME: {foolbox: L2DeepFoolAttack, options: {steps: 50}}
  eps: 0.3  # L-inf budget of FGSM and PGD, on pixels in [0, 1]
  protect: []  # classes; only their images getting another answer then counts as a mistake
  round_to_8_bits: true
  batch_size: 128
  extra: {}
  fgsm:
    images: 0  # 0 attacks all
    draws: 8  # weight draws behind each gradient
  pgd:
    images: 0
    draws: 4
    steps: 40
    relative_step: 0.3333  # as a share of eps
    stop_below: 0.0  # leave an image once its label's probability is under this; 0 takes every step
  cw:
    images: 500
    draws: 2
    steps: 100
    searches: 3
    step_size: 0.2
    initial_const: 1.0
    confidence: 0.0
    hold: 0.75  # lengthen the change until it fools this share of fresh draws
  sparse:  # attacks on few pixels, which the detector is judged on and never fitted on
    norms: [l1, l0]
    images: 200
    draws: 2
    steps: 40
    l1_eps: 25.0

witness:  # a network beside the model, with its own alarm: could the image be of the class that was named?
  name: lenet  # a network to train, as in model.name; randomised (the model on a random view); or none
  weights: ''  # a safetensors file to start from, at best a robust one
  width: 0.5  # of the built-in networks
  side: 0  # it sees the images resized to this height and width; 0 keeps their size
  eps: 0.32  # L-inf budget that it is trained against, unless attack.eps is higher
  epochs: 25
  batch_size: 64
  lr: 0.015
  steps: 4  # of the attack in training

sample:
  passes: 4
  blocks: 128  # sorted values are averaged in this many blocks; 0 keeps all, for exact distances
  pca: 0  # components; 0 is off
  keep_raw: false  # also store every activation of every pass
  noise_draws: 32  # for the odd detector

references:
  per_class: 400

features:
  distance: wasserstein  # or kl
  reduce: min  # min, mean or pooled

detector:
  name: invariant_fast  # or invariant, combined, photo, photo_fast, margin, cpr, bater (as published), or a baseline such as kd
  signals: []  # more signals for that alarm, such as wasserstein, or your own
  alarms: []  # more detectors' names or signals, each a separate alarm within the same false-alarm rate
  rules: per_attack  # a logistic head for each attack, their odds summed; one for all; or clean_only
  evaluation_only: []  # attacks that the detector is judged on, and never fitted on
  traces: []  # attacks that get one more head, which reads only pixels and also learns from failed attempts
  layers: auto  # or a list of names
  selection: greedy  # greedy or ranked, for auto
  max_layers: 3
  max_share: 0.25  # of all layers' values; sorting them is most of a scan's extra time
  corruptions: auto  # or those that your images meet: noise, jpeg, blur, sharpen, brightness, contrast, gamma, resize, rotate, moire
  fpr: 0.05  # share of clean images to flag
  witness_share: 0.8  # of those, for the witness's alarm
  refit:  # attack the detector on the fitting split, and fit it again with what was found
    rounds: 0
    images: 500
    steps: 30
    restarts: 3

adaptive:  # attackers who have the detector, within attack.eps
  attacks: [witness, joint, selective, orthogonal, matching, gradient_free]
  images: 200  # of the evaluation split; 0 attacks all
  steps: 30
  restarts: 3  # runs of each attack, the first included
  queries: 150  # for gradient_free, in place of steps
  joint_weight: 1.0
  targets: 10  # wrong classes that are then tried on each image that has not evaded; 0 is off
  long_steps: 300  # of each of the last runs, towards its most promising one
  random_steps: 100  # on a randomised witness alone, each with a new draw
  outside: []  # AutoAttack's parts, as a check on ours: apgd, apgd_targeted, fab, square
  outside_steps: 100
  outside_queries: 5000
  outside_targets: 9
  transfer_from: []  # names under defences.compare

evaluate:
  resamples: 1000

defences:  # `compare` takes defences, as NAME: {train: {channel: {kind: many_step}}} or NAME: {predict: onpure}
  compare: {}
  images: 200
  eps: [1.0, 2.0, 3.0]  # L2
  steps: 50
  outliers: ''  # for selective prediction: a path, or fashion-mnist

certify:  # randomised smoothing, for experiments.smoothing
  votes: 100  # noisy copies behind a verdict
  draws: 1000  # noisy copies behind a certificate
  alpha: 0.001  # the chance that either is misled by its noise
  radii: [0.25, 0.5, 0.75]  # L2
  images: 200
  attack_steps: 20
  attack_draws: 16  # noisy copies behind each gradient

audit:  # limits on whoever poisons the detector's fitting rows, for experiments.audits
  budget: 50
  max_repeats: 2

experiments:  # each value adds a stage
  detectors: []  # to compare, such as [bater, kd, lid]
  networks: []  # [twin] sets the network beside its deterministic baseline, class by class
  passes: []
  noise_scales: []  # multiples of the posterior's deviations, for the paper's Proposition 1
  evasion_eps: []  # budgets at which to repeat the adaptive attacks; 1 is no limit
  evasion_curve: []  # [0.2] measures evasion at every false-alarm rate up to 20%
  smoothing: []  # deviations of noise, such as [0.25]; each saves a smoothed detector and certifies it
  audits: []  # detection, an attack's name, or one image, such as cw-1234
