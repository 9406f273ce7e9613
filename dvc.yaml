# Each stage's deps are its inputs, then the code that it imports. tests/workflow holds the code against the
# real imports, and the params against those that the stage reads.
stages:
  check:
    desc: Stop on a bad parameter before any work is done.
    cmd: python -m stages.check
    deps: [
      stages/check.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
      stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
      bater/seeds.py, bater/settings.py, bater/storage.py, bater/tensors.py, bater/activations,
      bater/attacks/__init__.py, bater/attacks/budget.py, bater/attacks/extra.py, bater/attacks/methods.py,
      bater/attacks/stretch.py, bater/attacks/target.py, bater/data, bater/detectors/__init__.py,
      bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
      bater/detectors/neighbours.py, bater/networks, bater/sources, bater/training,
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
      stages/runner.py, stages/training.py, bater/__init__.py, bater/devices.py, bater/errors.py,
      bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
      bater/tensors.py, bater/data, bater/networks, bater/training,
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
        bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/attacks,
        bater/data, bater/networks,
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
      bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
      bater/detectors/neighbours.py, bater/detectors/sampling.py, bater/networks,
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
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/sampling.py, bater/networks,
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
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/networks,
      ]
      params: [device, features, detector.name]
      outs: ["features/distances/${item}.parquet"]

  attack_extra:
    foreach: ${attack.extra}
    do:
      desc: Attack the held-out images with one of attack.extra.
      cmd: python -m stages.attack ${key}
      deps: [
        data/images/clean.parquet, models/network, data/links/factory,
        stages/attack.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/errors.py, bater/progress.py,
        bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/attacks,
        bater/data, bater/networks,
      ]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, "attack.extra.${key}"]
      outs: ["data/images/${key}.parquet"]

  sample_extra:
    foreach: ${attack.extra}
    do:
      desc: Sample the activations of its images.
      cmd: python -m stages.sample ${key}
      deps: [
        "data/images/${key}.parquet", models/network, data/links/factory, features/projections.safetensors,
        stages/sample.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/sampling.py, bater/networks,
      ]
      params: [seed, device, model.name, sample, detector.name, detector.layers]
      outs: ["features/activations/${key}.parquet"]

  features_extra:
    foreach: ${attack.extra}
    do:
      desc: Measure their distances to the references.
      cmd: python -m stages.features ${key}
      deps: [
        "features/activations/${key}.parquet", features/references.parquet,
        stages/features.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
        bater/devices.py, bater/distances.py, bater/errors.py, bater/progress.py, bater/seeds.py,
        bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations, bater/data,
        bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/features.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/networks,
      ]
      params: [device, features, detector.name]
      outs: ["features/distances/${key}.parquet"]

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
      bater/detectors/method.py, bater/detectors/methods, bater/detectors/neighbours.py,
      bater/detectors/regression.py, bater/detectors/rules.py, bater/detectors/weights.py, bater/networks,
    ]
    params: [seed, device, model.name, attack.extra, sample, features, detector]
    outs: [models/detector, reports/layers.parquet]

  adaptive:
    foreach: ${adaptive.attacks}
    do:
      desc: Attack the detector, knowing all of it.
      cmd: python -m stages.adaptive ${item}
      deps: [
        data/images/clean.parquet, models/detector, data/links/factory,
        stages/adaptive.py, stages/__init__.py, stages/detector.py, stages/inputs.py, stages/network.py,
        stages/paths.py, stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py,
        bater/errors.py, bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py,
        bater/tables.py, bater/tensors.py, bater/activations, bater/adaptive, bater/attacks/__init__.py,
        bater/attacks/budget.py, bater/attacks/methods.py, bater/attacks/stretch.py, bater/attacks/target.py,
        bater/data, bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/deployed.py,
        bater/detectors/folder.py, bater/detectors/gaussians.py, bater/detectors/method.py,
        bater/detectors/methods, bater/detectors/neighbours.py, bater/detectors/regression.py,
        bater/detectors/weights.py, bater/networks,
      ]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size,
               adaptive.images, adaptive.steps, adaptive.restarts, adaptive.queries, adaptive.joint_weight]
      outs: ["data/stress/${item}.parquet"]

  harmless:
    desc: Count false alarms under noise, JPEG, blur and changes of brightness.
    cmd: python -m stages.harmless
    deps: [
      data/images/clean.parquet, models/detector, data/links/factory,
      stages/harmless.py, stages/__init__.py, stages/detector.py, stages/inputs.py, stages/network.py,
      stages/paths.py, stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py,
      bater/errors.py, bater/harmless.py, bater/seeds.py, bater/settings.py, bater/storage.py,
      bater/tables.py, bater/tensors.py, bater/activations, bater/attacks/__init__.py,
      bater/attacks/budget.py, bater/attacks/methods.py, bater/attacks/stretch.py, bater/attacks/target.py,
      bater/data, bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/deployed.py,
      bater/detectors/folder.py, bater/detectors/gaussians.py, bater/detectors/method.py,
      bater/detectors/methods, bater/detectors/neighbours.py, bater/detectors/regression.py,
      bater/detectors/weights.py, bater/networks,
    ]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits]
    outs: [data/stress/harmless.parquet]

  evaluate:
    desc: Judge the detector on images that nothing was fitted on.
    cmd: python -m stages.evaluate
    deps: [
      features/distances, models/detector, data/stress,
      stages/evaluate.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
      bater/devices.py, bater/distances.py, bater/errors.py, bater/progress.py, bater/seeds.py,
      bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations,
      bater/attacks/__init__.py, bater/attacks/budget.py, bater/data, bater/detectors/__init__.py,
      bater/detectors/calibration.py, bater/detectors/features.py, bater/detectors/fitting.py,
      bater/detectors/folder.py, bater/detectors/gaussians.py, bater/detectors/method.py,
      bater/detectors/methods, bater/detectors/neighbours.py, bater/detectors/regression.py,
      bater/detectors/rules.py, bater/evaluation, bater/networks,
    ]
    params: [seed, attack.eps, attack.round_to_8_bits, attack.extra, detector, adaptive.attacks, evaluate]
    outs: [reports/scores.parquet, reports/tables/by_class.parquet, reports/single_attack.parquet,
           reports/plots/roc.json, reports/plots/scores.json]
    metrics:
      - reports/metrics.json: {cache: false}

  # The experiments. Each list is empty by default, and then its stages do not exist.
  compare:
    foreach: ${experiments.detectors}
    do:
      desc: Fit and judge another detector on the same network and images.
      cmd: python -m stages.compare ${item}
      deps: [
        data/images, models/network, data/links/factory,
        stages/compare.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
        bater/detectors/calibration.py, bater/detectors/features.py, bater/detectors/fitting.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/detectors/rules.py,
        bater/detectors/sampling.py, bater/evaluation, bater/experiments/__init__.py,
        bater/experiments/trials.py, bater/networks,
      ]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate, attack.extra]
      outs: ["reports/tables/detectors/${item}.parquet"]

  passes:
    foreach: ${experiments.passes}
    do:
      desc: Judge BATer with another number of passes.
      cmd: python -m stages.passes ${item}
      deps: [
        data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet,
        models/network, data/links/factory,
        stages/passes.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
        bater/detectors/calibration.py, bater/detectors/features.py, bater/detectors/fitting.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/detectors/rules.py,
        bater/detectors/sampling.py, bater/evaluation, bater/experiments/__init__.py,
        bater/experiments/trials.py, bater/networks,
      ]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate]
      outs: ["reports/tables/passes/${item}.parquet"]

  train_twin:
    foreach: ${experiments.networks}
    do:
      desc: Train the network without weight noise.
      cmd: python -m stages.train_twin
      deps: [
        data/images/train.parquet, data/links/weights, data/links/factory,
        stages/train_twin.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, stages/training.py, bater/__init__.py, bater/devices.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/data, bater/networks, bater/training,
      ]
      params: [seed, device, model, train]
      outs: [models/twin]

  attack_twin:
    foreach: ${experiments.networks}
    do:
      desc: Attack the twin with PGD.
      cmd: python -m stages.attack_twin
      deps: [
        data/images/clean.parquet, models/twin, data/links/factory,
        stages/attack_twin.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/errors.py, bater/progress.py,
        bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/attacks,
        bater/data, bater/networks,
      ]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.pgd, attack.eps]
      outs: [data/twin/pgd.parquet]

  compare_twin:
    foreach: ${experiments.networks}
    do:
      desc: Judge BATer on the network and on its twin, class by class.
      cmd: python -m stages.compare_twin
      deps: [
        data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet,
        data/twin/pgd.parquet, models/twin, models/network, data/links/factory,
        stages/compare_twin.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py, bater/errors.py,
        bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py, bater/tables.py,
        bater/tensors.py, bater/activations, bater/data, bater/detectors/__init__.py,
        bater/detectors/calibration.py, bater/detectors/features.py, bater/detectors/fitting.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/detectors/rules.py,
        bater/detectors/sampling.py, bater/evaluation, bater/experiments/__init__.py,
        bater/experiments/trials.py, bater/networks,
      ]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate]
      outs: [reports/tables/networks/twin.parquet]

  proposition:
    foreach: ${experiments.noise_scales}
    do:
      desc: Check that weight noise does not shrink an attack's effect.
      cmd: python -m stages.proposition ${item}
      deps: [
        data/images/clean.parquet, data/images/pgd.parquet, models/network, data/links/factory,
        stages/proposition.py, stages/__init__.py, stages/inputs.py, stages/network.py, stages/paths.py,
        stages/runner.py, bater/__init__.py, bater/devices.py, bater/errors.py, bater/seeds.py,
        bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/data, bater/evaluation,
        bater/experiments/__init__.py, bater/experiments/proposition.py, bater/networks,
      ]
      params: [seed, device, model.name]
      outs: ["reports/tables/noise_scales/${item}.parquet"]

  evasion:
    foreach: ${experiments.evasion_eps}
    do:
      desc: Repeat the adaptive attacks with another budget.
      cmd: python -m stages.evasion ${item}
      deps: [
        data/images/clean.parquet, models/detector, data/links/factory, reports/scores.parquet,
        stages/evasion.py, stages/__init__.py, stages/detector.py, stages/inputs.py, stages/network.py,
        stages/paths.py, stages/runner.py, bater/__init__.py, bater/devices.py, bater/distances.py,
        bater/errors.py, bater/progress.py, bater/seeds.py, bater/settings.py, bater/storage.py,
        bater/tables.py, bater/tensors.py, bater/activations, bater/adaptive, bater/attacks/__init__.py,
        bater/attacks/budget.py, bater/attacks/methods.py, bater/attacks/stretch.py, bater/attacks/target.py,
        bater/data, bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/deployed.py,
        bater/detectors/features.py, bater/detectors/fitting.py, bater/detectors/folder.py,
        bater/detectors/gaussians.py, bater/detectors/method.py, bater/detectors/methods,
        bater/detectors/neighbours.py, bater/detectors/regression.py, bater/detectors/rules.py,
        bater/detectors/weights.py, bater/evaluation, bater/networks,
      ]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, adaptive, evaluate]
      outs: ["reports/tables/evasion_eps/${item}.parquet"]

  report:
    desc: Draw the figures, and write the page.
    cmd: python -m stages.report
    deps: [
      reports/metrics.json, reports/scores.parquet, reports/single_attack.parquet, reports/layers.parquet,
      reports/plots/training.json, models/detector, features/references.parquet, features/activations,
      features/distances, data/images, data/stress, reports/tables,
      stages/report.py, stages/__init__.py, stages/paths.py, stages/runner.py, bater/__init__.py,
      bater/devices.py, bater/distances.py, bater/errors.py, bater/progress.py, bater/seeds.py,
      bater/settings.py, bater/storage.py, bater/tables.py, bater/tensors.py, bater/activations, bater/data,
      bater/detectors/__init__.py, bater/detectors/calibration.py, bater/detectors/features.py,
      bater/detectors/fitting.py, bater/detectors/folder.py, bater/detectors/gaussians.py,
      bater/detectors/method.py, bater/detectors/methods, bater/detectors/neighbours.py,
      bater/detectors/regression.py, bater/detectors/rules.py, bater/evaluation, bater/networks, bater/report,
    ]
    params: [adaptive.attacks, experiments]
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
