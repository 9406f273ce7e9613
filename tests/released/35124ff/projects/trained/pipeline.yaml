# Written by `bater init`. `bater init . --upgrade` writes it again, and keeps only the stages that you added.
# A stage depends on its inputs, its params, and a fingerprint of the code that it runs.
stages:
  link:
    desc: Link to the installed bater, so that DVC can watch its code.
    cmd: python -m bater stage link
    outs:
      - data/links/bater/py.typed:
          cache: false
          persist: true
  fingerprint:
    desc: Note which code each stage would run, without comments and docstrings.
    cmd: python -m bater stage fingerprint graph-22face4030be
    deps: [data/links/bater, data/links/stages, data/links/pipeline]
    params: [model.name, served.enabled, train, attack.extra, detector.name, adaptive.attacks,
          defences.compare, experiments.detectors]
    outs:
      - data/fingerprints: {cache: false}
      # Links to your own network's files. As outputs they need not exist before the first run.
      - data/links/factory: {cache: false}
      - data/links/factory_imports: {cache: false}

  check:
    desc: Stop on a bad parameter before any work is done.
    cmd: python -m bater stage check
    deps: [data/fingerprints/check]
    params:
      - params.yaml:
    outs:
      - data/checked.json: {cache: false}

  prepare:
    desc: Decode the images, and split them.
    cmd: python -m bater stage prepare
    deps: [data/checked.json, data/links/images, data/links/served_weights, data/links/served_labels,
          data/links/served_class_names, data/fingerprints/prepare]
    params: [seed, data, served]
    outs: [data/images/train.parquet, data/images/clean.parquet]

  train:
    desc: Fit the Bayesian network.
    cmd: python -m bater stage train
    deps: [data/images/train.parquet, data/links/weights, data/fingerprints/train]
    params: [seed, device, model, served, data.channels, train]
    outs: [models/network, reports/plots/training.json, reports/deviations.parquet]

  attack:
    foreach:
      fgsm: {reads: attack.eps}
      pgd: {reads: attack.eps}
      cw: {reads: attack.cw}
    do:
      desc: Attack the held-out images.
      cmd: python -m bater stage attack ${key}
      deps: [data/images/clean.parquet, models/network, "data/fingerprints/attack-${key}"]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, "attack.${key}", "${item.reads}"]
      outs: ["data/images/${key}.parquet"]

  attack_sparse:
    desc: Attack evaluation images in the L1 and L0 norms.
    cmd: python -m bater stage attack_sparse
    deps: [data/images/clean.parquet, models/network, data/fingerprints/attack_sparse]
    params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.sparse]
    outs: [data/sparse]

  references:
    desc: Sample the activations of training images.
    cmd: python -m bater stage references
    deps: [data/images/train.parquet, models/network, data/fingerprints/references]
    params: [seed, device, model.name, sample.passes, sample.blocks, sample.pca, references, detector.name,
          detector.layers]
    outs: [features/references.parquet, features/projections.safetensors]

  sample:
    foreach: &sets [clean, fgsm, pgd, cw]
    do:
      desc: Sample the activations of clean or attacked images.
      cmd: python -m bater stage sample ${item}
      deps: ["data/images/${item}.parquet", models/network, features/projections.safetensors,
            data/fingerprints/sample]
      params: [seed, device, model.name, sample, detector.name, detector.layers]
      outs: ["features/activations/${item}.parquet"]

  features:
    foreach: *sets
    do:
      desc: Measure distances to the references.
      cmd: python -m bater stage features ${item}
      deps: ["features/activations/${item}.parquet", features/references.parquet, data/fingerprints/features]
      params: [device, features, detector.name]
      outs: ["features/distances/${item}.parquet"]

  # Three more stages for each entry of attack.extra.
  attack_extra:
    foreach: ${attack.extra}
    do:
      desc: Attack the held-out images with one of attack.extra.
      cmd: python -m bater stage attack ${key}
      deps: [data/images/clean.parquet, models/network, "data/fingerprints/attack-${key}"]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, "attack.extra.${key}"]
      outs: ["data/images/${key}.parquet"]

  sample_extra:
    foreach: ${attack.extra}
    do:
      desc: Sample the activations of its images.
      cmd: python -m bater stage sample ${key}
      deps: ["data/images/${key}.parquet", models/network, features/projections.safetensors,
            data/fingerprints/sample]
      params: [seed, device, model.name, sample, detector.name, detector.layers]
      outs: ["features/activations/${key}.parquet"]

  features_extra:
    foreach: ${attack.extra}
    do:
      desc: Measure their distances to the references.
      cmd: python -m bater stage features ${key}
      deps: ["features/activations/${key}.parquet", features/references.parquet, data/fingerprints/features]
      params: [device, features, detector.name]
      outs: ["features/distances/${key}.parquet"]

  fit:
    desc: Fit, calibrate and save the detector.
    cmd: python -m bater stage fit
    deps: [features/distances, features/references.parquet, features/projections.safetensors, models/network,
          data/images/clean.parquet, data/fingerprints/fit]
    params: [seed, device, model.name, attack.extra, attack.eps, attack.round_to_8_bits, attack.batch_size,
          sample, features, detector]
    outs: [models/detector, features/added.parquet, reports/layers.parquet]

  adaptive:
    foreach: ${adaptive.attacks}
    do:
      desc: Attack the detector, knowing all of it.
      cmd: python -m bater stage adaptive ${item}
      deps: [data/images/clean.parquet, models/detector, "data/fingerprints/adaptive-${item}"]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size,
            adaptive.images, adaptive.steps, adaptive.restarts, adaptive.queries, adaptive.joint_weight]
      outs: ["data/stress/${item}.parquet"]

  outside:
    foreach: ${adaptive.outside}
    do:
      desc: Attack the detector with a part of AutoAttack.
      cmd: python -m bater stage outside ${item}
      deps: [data/images/clean.parquet, models/detector, data/fingerprints/outside]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size,
            adaptive.images, adaptive.outside_steps, adaptive.outside_queries, adaptive.outside_targets]
      outs: ["data/stress/outside_${item}.parquet"]

  transfer:
    foreach: ${adaptive.transfer_from}
    do:
      desc: Send the detector examples that were made on another network.
      cmd: python -m bater stage transfer ${item}
      deps: [data/images/clean.parquet, models/detector, "models/defences/${item}", data/fingerprints/transfer]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size,
            adaptive.images, adaptive.steps, adaptive.restarts]
      outs: ["data/stress/transfer_${item}.parquet"]

  harmless:
    desc: Count false alarms under noise, JPEG, blur and changes of brightness.
    cmd: python -m bater stage harmless
    deps: [data/images/clean.parquet, models/detector, data/fingerprints/harmless]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits]
    outs: [data/stress/harmless.parquet]

  survivors:
    desc: Try every likely target, and then a long run, on the images that have not evaded.
    cmd: python -m bater stage survivors
    deps: [data/images/clean.parquet, models/detector, data/stress, data/fingerprints/survivors]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, adaptive.attacks,
      adaptive.steps, adaptive.targets, adaptive.long_steps]
    outs: [data/survivors.parquet]

  evaluate:
    desc: Judge the detector on images that nothing was fitted on.
    cmd: python -m bater stage evaluate
    deps: [features/distances, models/detector, data/sparse, data/stress, data/survivors.parquet,
          data/fingerprints/evaluate]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.extra, attack.sparse.norms,
          detector, adaptive, evaluate]
    outs: [reports/scores.parquet, reports/tables/by_class.parquet, reports/single_attack.parquet,
          reports/plots/roc.json, reports/plots/scores.json]
    metrics:
      - reports/metrics.json: {cache: false}

  # The experiments. Each list is empty by default, and then its stages do not exist.
  compare:
    foreach: ${experiments.detectors}
    do:
      desc: Fit and judge another detector on the same network and images.
      cmd: python -m bater stage compare ${item}
      deps: [data/images, models/network, "data/fingerprints/compare-${item}"]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate,
            attack.extra]
      outs: ["reports/tables/detectors/${item}.parquet"]

  passes:
    foreach: ${experiments.passes}
    do:
      desc: Judge BATer with another number of passes.
      cmd: python -m bater stage passes ${item}
      deps: [data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet, models/network,
            data/fingerprints/passes]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate]
      outs: ["reports/tables/passes/${item}.parquet"]

  train_twin:
    foreach: ${experiments.networks}
    do:
      desc: Train the network without weight noise.
      cmd: python -m bater stage train_twin
      deps: [data/images/train.parquet, data/links/weights, data/fingerprints/train_twin]
      params: [seed, device, model, served, train]
      outs: [models/twin]

  attack_twin:
    foreach: ${experiments.networks}
    do:
      desc: Attack that deterministic baseline with PGD.
      cmd: python -m bater stage attack_twin
      deps: [data/images/clean.parquet, models/twin, data/fingerprints/attack_twin]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.pgd, attack.eps]
      outs: [data/twin/pgd.parquet]

  compare_twin:
    foreach: ${experiments.networks}
    do:
      desc: Judge BATer on the network and on its deterministic baseline, class by class.
      cmd: python -m bater stage compare_twin
      deps: [data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet,
            data/twin/pgd.parquet, models/twin, models/network, data/fingerprints/compare_twin]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate]
      outs: [reports/tables/networks/twin.parquet]

  proposition:
    foreach: ${experiments.noise_scales}
    do:
      desc: Check that weight noise does not shrink an attack's effect.
      cmd: python -m bater stage proposition ${item}
      deps: [data/images/clean.parquet, data/images/pgd.parquet, models/network, data/fingerprints/proposition]
      params: [seed, device, model.name]
      outs: ["reports/tables/noise_scales/${item}.parquet"]

  evasion:
    foreach: ${experiments.evasion_eps}
    do:
      desc: Repeat the adaptive attacks with another budget.
      cmd: python -m bater stage evasion ${item}
      deps: [data/images/clean.parquet, models/detector, reports/scores.parquet, data/fingerprints/evasion]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, adaptive.attacks,
            adaptive.images, adaptive.steps, adaptive.restarts, adaptive.queries, adaptive.joint_weight,
            adaptive.targets, adaptive.long_steps, evaluate]
      outs: ["reports/tables/evasion_eps/${item}.parquet"]

  evasion_curve:
    foreach: ${experiments.evasion_curve}
    do:
      desc: Measure evasion against the false-alarm rate.
      cmd: python -m bater stage evasion_curve ${item}
      deps: [data/images/clean.parquet, models/detector, reports/scores.parquet, data/stress,
            data/survivors.parquet, data/fingerprints/evasion_curve]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, adaptive]
      outs: ["reports/tables/evasion_curve/${item}.parquet"]

  smooth:
    foreach: ${experiments.smoothing}
    do:
      desc: Calibrate and save a detector that answers by the votes of noisy copies.
      cmd: python -m bater stage smooth ${item}
      deps: [data/images/clean.parquet, models/network, data/fingerprints/smooth]
      params: [seed, device, model.name, sample.passes, detector.fpr, certify.votes]
      outs: ["models/smoothed/${item}"]

  certify:
    foreach: ${experiments.smoothing}
    do:
      desc: Certify that detector against L2 attacks, and attack it.
      cmd: python -m bater stage certify ${item}
      deps: [data/images/clean.parquet, "models/smoothed/${item}", data/fingerprints/certify]
      params: [seed, device, model.name, certify.draws, certify.alpha, certify.radii, certify.images,
            certify.attack_steps, certify.attack_draws]
      outs: ["reports/tables/smoothing/${item}.parquet"]

  audit:
    foreach: ${experiments.audits}
    do:
      desc: Find the fewest changes to the fitting rows that let attacks pass.
      cmd: python -m bater stage audit ${item}
      deps: [features/distances, features/added.parquet, models/detector, data/fingerprints/audit]
      params: [attack.extra, detector, audit]
      outs: ["reports/tables/audits/${item}.parquet"]

  train_defence:
    foreach: ${defences.compare}
    do:
      desc: Train one defence's network.
      cmd: python -m bater stage train_defence ${key}
      deps: [data/images/train.parquet, models/network, data/links/weights, "data/fingerprints/train_defence-${key}"]
      params: [seed, device, model, served, train, "defences.compare.${key}"]
      outs: ["models/defences/${key}"]

  defence:
    foreach: ${defences.compare}
    do:
      desc: Attack and measure it.
      cmd: python -m bater stage defence ${key}
      deps: [data/images/train.parquet, data/images/clean.parquet, "models/defences/${key}",
            data/links/outliers, "data/fingerprints/defence-${key}"]
      params: [seed, device, model.name, train, sample.passes, detector.fpr, attack.eps,
            attack.round_to_8_bits, attack.batch_size, adaptive.attacks, adaptive.images, adaptive.steps,
            adaptive.restarts, adaptive.queries, adaptive.joint_weight, "defences.compare.${key}",
            defences.images, defences.eps, defences.steps, defences.outliers]
      outs: ["reports/tables/defences/${key}.parquet"]

  report:
    desc: Draw the figures, and write the page.
    cmd: python -m bater stage report
    deps: [reports/metrics.json, reports/scores.parquet, reports/single_attack.parquet, reports/layers.parquet,
      reports/deviations.parquet, reports/plots/training.json, models/detector, features/references.parquet,
          features/activations, features/distances, data/images, data/sparse, data/stress,
          data/survivors.parquet, reports/tables, data/fingerprints/report]
    params: [device, model.name, attack.extra, adaptive.attacks, adaptive.targets, adaptive.outside,
          adaptive.transfer_from, defences.compare, experiments]
    outs: [reports/figures, reports/report.html]

plots:
  - reports/plots/roc.json: {template: .dvc/plots/series.vl.json, title: ROC curves, x: fpr, y: tpr, x_label:
        share of clean images flagged, y_label: share of successful attacks flagged}
  - reports/plots/scores.json: {template: .dvc/plots/series.vl.json, title: Score histograms, x: asinh_score,
        y: share, x_label: asinh of the score, y_label: share of images}
  - reports/plots/training.json: {template: .dvc/plots/series.vl.json, title: Training, x: epoch, y: value,
        y_label: on training batches}
