# All 70,000 MNIST digits, from IDX files under data.path or by download.
data:
  name: mnist
train:
  epochs: 6
attack:
  cw:
    images: 1500
