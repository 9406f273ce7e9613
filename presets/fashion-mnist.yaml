# Fashion-MNIST, from IDX files under data.path or by download.
data:
  name: fashion-mnist
  calibration: 2000
train:
  epochs: 8
  kl_weight: 0.1
  shift: 0
attack:
  eps: 0.1
  pgd:
    images: 2500
  cw:
    images: 1000
