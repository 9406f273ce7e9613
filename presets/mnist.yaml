# All 70,000 MNIST digits, from IDX files under data.path or by download.
data:
  name: mnist
train:
  epochs: 8
  kl_weight: 0.1
attack:
  cw:
    images: 1500
