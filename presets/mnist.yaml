# All 70,000 MNIST digits, from IDX files under data.path or by download.
data:
  name: mnist
  calibration: 2000
train:
  epochs: 8
  kl_weight: 0.1
witness:
  name: lenet
  epochs: 6
  batch_size: 128
  steps: 6
attack:
  fgsm:
    images: 2500
  pgd:
    images: 2500
  cw:
    images: 1000
  sparse:
    images: 600
  extra:
    cw_10:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 10, steps: 100, stepsize: 0.2, initial_const: 1.0, binary_search_steps: 3}
      images: 1000
      draws: 2
    cw_20:
      foolbox: L2CarliniWagnerAttack
      options: {confidence: 20, steps: 100, stepsize: 0.2, initial_const: 1.0, binary_search_steps: 3}
      images: 1000
      draws: 2
adaptive:
  attacks: [witness, joint, selective, orthogonal, matching, gradient_free]
  images: 200
