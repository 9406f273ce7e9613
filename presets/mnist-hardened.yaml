# A network trained against PGD, under a detector that is fitted against attackers who know it.
data:
  name: mnist
  calibration: 2000
  fit_share: 0.25
model:
  width: 0.8
train:
  epochs: 8
  batch_size: 64
  lr: 0.002
  shift: 0
  channel: {kind: many_step, eps: 0.33, steps: 6}
sample:
  passes: 2
defences:
  compare:
    twin: {twin: true}
