# Each stage's deps are its inputs, then the code that it imports. tests/workflow holds the code against the
# real imports, and the params against those that the stage reads.
stages:
  check:
    desc: Stop on a bad parameter before any work is done.
    cmd: python -m stages.check
    deps: [
      stages/check.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
      stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
      bater/seeds.py, bater/settings.py, bater/storage.py, bater/tensors.py, bater/activations, bater/data,
      bater/detectors/__init__.py, bater/detectors/gaussians.py, bater/detectors/method.py,
      bater/detectors/methods, bater/networks, bater/sources, bater/training,
    ]
    params:
      - params.yaml:
    outs:
      - data/checked.json: {cache: false}

  prepare:
    desc: Decode the images, and split them.
    cmd: python -m stages.prepare
    deps: [
      data/checked.json, data/links/images,
      stages/prepare.py, stages/__init__.py, stages/inputs.py, stages/paths.py, stages/runner.py,
      bater/__init__.py, bater/errors.py, bater/progress.py, bater/seeds.py, bater/settings.py,
      bater/storage.py, bater/tables.py, bater/data, bater/sources,
    ]
    params: [seed, data]
    outs: [data/images/train.parquet, data/images/clean.parquet]

  train:
    desc: Fit the Bayesian network.
    cmd: python -m stages.train
    deps: [
      data/images/train.parquet, data/links/weights, data/links/factory,
      stages/train.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
      stages/runner.py, bater/__init__.py, bater/devices.py, bater/errors.py, bater/progress.py,
      bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/data,
      bater/networks, bater/training,
    ]
    params: [seed, device, model, train]
    outs: [models/network, reports/plots/training.json]

  attack:
    foreach:
      fgsm: {reads: attack.eps}
      pgd: {reads: attack.eps}
      cw: {reads: attack.cw}
    do:
      desc: Attack the held-out images.
      cmd: python -m stages.attack ${key}
      deps: [
        data/images/clean.parquet, models/network, data/links/factory,
        stages/attack.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/errors.py, bater/progress.py,
        bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py,
        bater/attacks, bater/data, bater/networks,
      ]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, "attack.${key}", "${item.reads}"]
      outs: ["data/images/${key}.parquet"]

  references:
    desc: Sample the activations of training images.
    cmd: python -m stages.references
    deps: [
      data/images/train.parquet, models/network, data/links/factory,
      stages/references.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
      stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
      bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
      bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
      bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods, bater/networks,
    ]
    params: [seed, device, model.name, sample.passes, sample.blocks, sample.pca, references, detector.name,
             detector.layers]
    outs: [features/references.parquet, features/projections.safetensors]

  sample:
    foreach: &sets [clean, fgsm, pgd, cw]
    do:
      desc: Sample the activations of clean or attacked images.
      cmd: python -m stages.sample ${item}
      deps: [
        "data/images/${item}.parquet", models/network, data/links/factory, features/projections.safetensors,
        stages/sample.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods, bater/networks,
      ]
      params: [seed, device, model.name, sample, detector.name, detector.layers]
      outs: ["features/activations/${item}.parquet"]

  features:
    foreach: *sets
    do:
      desc: Measure distances to the references.
      cmd: python -m stages.features ${item}
      deps: [
        "features/activations/${item}.parquet", features/references.parquet,
        stages/features.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
        bater/devices.py, bater/distances.py, bater/errors.py, bater/progress.py, bater/seeds.py,
        bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations, bater/data,
        bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/features.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/regression.py, bater/networks,
      ]
      params: [device, features, detector.name]
      outs: ["features/distances/${item}.parquet"]

  fit:
    desc: Fit, calibrate and save the detector.
    cmd: python -m stages.fit
    deps: [
      features/distances, features/references.parquet, features/projections.safetensors, models/network,
      data/links/factory,
      stages/fit.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
      stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
      bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
      bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
      bater/detectors/calibration.py, bater/detectors/deployed.py, bater/detectors/features.py,
      bater/detectors/fitting.py, bater/detectors/folder.py, bater/detectors/gaussians.py,
      bater/detectors/method.py, bater/detectors/methods, bater/detectors/regression.py,
      bater/detectors/weights.py, bater/networks,
    ]
    params: [seed, device, model.name, sample, features, detector]
    outs: [models/detector, reports/layers.parquet]

  evaluate:
    desc: Judge the detector on images that nothing was fitted on.
    cmd: python -m stages.evaluate
    deps: [
      features/distances, models/detector,
      stages/evaluate.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
      bater/devices.py, bater/errors.py, bater/progress.py, bater/seeds.py, bater/settings.py,
      bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations, bater/data,
      bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/features.py,
      bater/detectors/fitting.py, bater/detectors/folder.py, bater/detectors/method.py,
      bater/detectors/regression.py, bater/evaluation, bater/networks,
    ]
    params: [seed, detector, evaluate]
    outs: [reports/scores.parquet, reports/single_attack.parquet, reports/plots/roc.json, reports/plots/scores.json]
    metrics:
      - reports/metrics.json: {cache: false}

  report:
    desc: Draw the figures, and write the page.
    cmd: python -m stages.report
    deps: [
      reports/metrics.json, reports/scores.parquet, reports/single_attack.parquet, reports/layers.parquet,
      reports/plots/training.json, models/detector, features/references.parquet, features/activations,
      features/distances, data/images/clean.parquet, data/images/fgsm.parquet, data/images/pgd.parquet,
      data/images/cw.parquet,
      stages/report.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
      bater/devices.py, bater/errors.py, bater/progress.py, bater/seeds.py, bater/settings.py,
      bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations, bater/data,
      bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/features.py,
      bater/detectors/fitting.py, bater/detectors/folder.py, bater/detectors/method.py,
      bater/detectors/regression.py, bater/evaluation, bater/networks, bater/report,
    ]
    outs: [reports/figures, reports/report.html]

plots:
  - reports/plots/roc.json:
      {template: stages/series.vl.json, title: ROC curves, x: fpr, y: tpr,
       x_label: share of clean images flagged, y_label: share of successful attacks flagged}
  - reports/plots/scores.json:
      {template: stages/series.vl.json, title: Score histograms, x: asinh_score, y: share,
       x_label: asinh of the score, y_label: share of images}
  - reports/plots/training.json:
      {template: stages/series.vl.json, title: Training, x: epoch, y: value, y_label: on training batches}
