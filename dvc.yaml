# A stage depends on its inputs, its params, and a fingerprint of the code that it runs.
# Attacked images are never pushed, since some of them evade the detector.
stages:
  fingerprint:
    desc: Record digests of the code that each stage runs, and link to your files.
    cmd: python -m stages.fingerprint
    always_changed: true
    outs:
      - data/fingerprints: {cache: false}

  check:
    desc: Stop on a bad parameter before any work is done.
    cmd: python -m stages.check
    # It renews factory_files. As an output, DVC would replace the links in that folder with copies.
    deps: [data/links/factory_files, data/fingerprints/check]
    params:
      - params.yaml:
    outs:
      - data/checked.json: {cache: false}

  prepare:
    desc: Decode the images, and split them.
    cmd: python -m stages.prepare
    deps: [data/checked.json, data/links/images, data/links/images_linked_folders, data/links/served_weights,
           data/links/served_labels, data/links/served_class_names, data/links/factory_files,
           data/fingerprints/prepare]
    params: [seed, data, served]
    outs: [data/images/train.parquet, data/images/clean.parquet]

  train:
    desc: Fit the Bayesian network.
    cmd: python -m stages.train
    deps: [data/images/train.parquet, data/links/weights, data/links/factory_files, data/fingerprints/train]
    params: [seed, device, model, served, data.channels, train]
    outs: [models/network, reports/plots/training.json, reports/deviations.parquet]

  witness:
    foreach:
      detector: {images: train, reads: seed}
      attacker: {images: clean, reads: adaptive.attacks}
    do:
      desc: Train the detector's witness, or the one that an attacker trains on other images.
      cmd: python -m stages.witness ${key}
      deps: ["data/images/${item.images}.parquet", data/links/witness_weights, data/fingerprints/witness]
      params: [seed, device, witness, attack.protect, "${item.reads}"]
      outs: ["models/witness/${key}"]

  randomise:
    desc: Fit a randomised witness.
    cmd: python -m stages.randomise
    deps: [data/images/clean.parquet, models/network, data/links/factory_files, data/fingerprints/randomise]
    params: [seed, device, model.name, witness.name]
    outs: [models/randomisation.json]

  attack:
    foreach:
      fgsm: {reads: attack.eps}
      pgd: {reads: attack.eps}
      cw: {reads: attack.cw}
    do:
      desc: Attack the held-out images.
      cmd: python -m stages.attack ${key}
      deps: [data/images/clean.parquet, models/network, data/links/factory_files,
             "data/fingerprints/attack-${key}"]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.protect, "attack.${key}",
               "${item.reads}"]
      outs: [{"data/images/${key}.parquet": {push: false}}]

  attack_sparse:
    desc: Attack evaluation images in the L1 and L0 norms.
    cmd: python -m stages.attack_sparse
    deps: [data/images/clean.parquet, models/network, data/links/factory_files, data/fingerprints/attack_sparse]
    params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.protect, attack.sparse]
    outs: [{data/sparse: {push: false}}]

  references:
    desc: Choose the signals' layers, and store summaries of some training images.
    cmd: python -m stages.references
    deps: [data/images/train.parquet, models/network, models/witness/detector, models/randomisation.json,
           data/links/factory_files, data/fingerprints/references]
    params: [seed, device, model.name, witness.name, sample.passes, sample.blocks, sample.pca, sample.noise_draws,
             references, detector.name, detector.signals, detector.alarms, detector.layers]
    outs: [features/references.parquet, features/layers.json, features/projections.safetensors]

  sample:
    foreach: &sets [clean, fgsm, pgd, cw]
    do:
      desc: Run the network on clean or attacked images, and store what the signals read.
      cmd: python -m stages.sample ${item}
      deps: ["data/images/${item}.parquet", models/network, models/witness/detector, models/randomisation.json,
             features/projections.safetensors, features/layers.json, data/links/factory_files,
             data/fingerprints/sample]
      params: [seed, device, model.name, witness.name, sample]
      outs: ["features/activations/${item}.parquet"]

  features:
    foreach: *sets
    do:
      desc: Compute the detector's features, and BATer's distances to the references.
      cmd: python -m stages.features ${item}
      deps: ["features/activations/${item}.parquet", features/references.parquet, features/layers.json,
             data/fingerprints/features]
      params: [device, features]
      outs: ["features/distances/${item}.parquet", "features/bater/${item}.parquet"]

  # Three more stages for each entry of attack.extra.
  attack_extra:
    foreach: ${attack.extra}
    do:
      desc: Attack the held-out images with one of attack.extra.
      cmd: python -m stages.attack ${key}
      deps: [data/images/clean.parquet, models/network, data/links/factory_files,
             "data/fingerprints/attack-${key}"]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.protect,
               "attack.extra.${key}"]
      outs: [{"data/images/${key}.parquet": {push: false}}]

  sample_extra:
    foreach: ${attack.extra}
    do:
      desc: Sample the activations of its images.
      cmd: python -m stages.sample ${key}
      deps: ["data/images/${key}.parquet", models/network, models/witness/detector, models/randomisation.json,
             features/projections.safetensors, features/layers.json, data/links/factory_files,
             data/fingerprints/sample]
      params: [seed, device, model.name, witness.name, sample]
      outs: ["features/activations/${key}.parquet"]

  features_extra:
    foreach: ${attack.extra}
    do:
      desc: Compute their features and distances.
      cmd: python -m stages.features ${key}
      deps: ["features/activations/${key}.parquet", features/references.parquet, features/layers.json,
             data/fingerprints/features]
      params: [device, features]
      outs: ["features/distances/${key}.parquet", "features/bater/${key}.parquet"]

  fit:
    desc: Fit, calibrate and save the detector.
    cmd: python -m stages.fit
    deps: [features/distances, features/references.parquet, features/layers.json, features/projections.safetensors,
           models/network, models/witness/detector, models/randomisation.json, data/images/clean.parquet,
           data/links/factory_files, data/fingerprints/fit]
    params: [seed, device, model.name, witness.name, attack.extra, attack.eps, attack.round_to_8_bits,
             attack.batch_size, attack.protect, sample, features, detector]
    outs: [models/detector, features/added.parquet, reports/layers.parquet]

  adaptive:
    foreach: ${adaptive.attacks}
    do:
      desc: Attack the detector, knowing all of it.
      cmd: python -m stages.adaptive ${item}
      deps: [data/images/clean.parquet, models/detector, data/links/factory_files,
             "data/fingerprints/adaptive-${item}"]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
               adaptive.images, adaptive.steps, adaptive.restarts, adaptive.queries, adaptive.joint_weight,
               adaptive.targets, adaptive.random_steps]
      outs: [{"data/stress/${item}.parquet": {push: false}}]

  outside:
    foreach: ${adaptive.outside}
    do:
      desc: Attack the detector with a part of AutoAttack.
      cmd: python -m stages.outside ${item}
      deps: [data/images/clean.parquet, models/detector, data/links/factory_files, data/fingerprints/outside]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
               adaptive.images, adaptive.outside_steps, adaptive.outside_queries, adaptive.outside_targets]
      outs: [{"data/stress/outside_${item}.parquet": {push: false}}]

  transfer:
    foreach: ${adaptive.transfer_from}
    do:
      desc: Send the detector examples that were made on another network.
      cmd: python -m stages.transfer ${item}
      deps: [data/images/clean.parquet, models/detector, "models/defences/${item}", data/links/factory_files,
             data/fingerprints/transfer]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
               adaptive.images, adaptive.steps, adaptive.restarts]
      outs: [{"data/stress/transfer_${item}.parquet": {push: false}}]

  harmless:
    desc: Count false alarms under noise, JPEG, blur and changes of brightness.
    cmd: python -m stages.harmless
    deps: [data/images/clean.parquet, models/detector, data/links/factory_files, data/fingerprints/harmless]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits]
    outs: [data/stress/harmless.parquet]

  survivors:
    desc: Try every likely target, and then a long run, on the images that have not evaded.
    cmd: python -m stages.survivors
    deps: [data/images/clean.parquet, models/detector, data/stress, data/links/factory_files,
           data/fingerprints/survivors]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
             adaptive.attacks, adaptive.steps, adaptive.targets, adaptive.long_steps]
    outs: [{data/survivors.parquet: {push: false}}]

  chosen_class:
    desc: Attack the detector towards a class drawn at random, knowing all of it.
    cmd: python -m stages.chosen_class
    deps: [data/images/clean.parquet, models/detector, data/links/factory_files, data/fingerprints/chosen_class]
    params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
             adaptive.attacks, adaptive.images, adaptive.steps, adaptive.restarts, adaptive.random_steps]
    outs: [{data/attackers/chosen_class.parquet: {push: false}}]

  from_source:
    desc: Attack the detector through one that is built from the source, the model and other images.
    cmd: python -m stages.from_source
    deps: [features/distances, features/references.parquet, features/layers.json, features/projections.safetensors,
           models/network, models/witness/attacker, models/randomisation.json, models/detector,
           data/images/clean.parquet, data/links/factory_files, data/fingerprints/from_source]
    params: [seed, device, model.name, witness.name, attack.extra, attack.eps, attack.round_to_8_bits,
             attack.batch_size, attack.protect, sample, features, detector, adaptive.attacks, adaptive.images,
             adaptive.steps, adaptive.restarts, adaptive.targets, adaptive.random_steps]
    outs: [{data/attackers/from_source.parquet: {push: false}},
           {data/attackers/from_source.chosen_class.parquet: {push: false}}]

  evaluate:
    desc: Judge the detector on images that nothing was fitted on.
    cmd: python -m stages.evaluate
    deps: [features/distances, features/bater, models/detector, data/sparse, data/stress,
           data/survivors.parquet, data/attackers, data/images/train.parquet, data/images/clean.parquet,
           data/links/weights, data/links/factory_files, data/fingerprints/evaluate]
    params: [seed, device, model.name, witness.name, attack.eps, attack.round_to_8_bits, attack.extra,
             attack.sparse.norms, detector, adaptive, evaluate]
    outs: [reports/scores.parquet, reports/tables/by_class.parquet, reports/single_attack.parquet,
           reports/plots/roc.json, reports/plots/scores.json, reports/provenance.json]
    metrics:
      - reports/metrics.json: {cache: false}

  # The experiments. Each list is empty by default, and then its stages do not exist.
  compare:
    foreach: ${experiments.detectors}
    do:
      desc: Fit and judge another detector on the same network and images.
      cmd: python -m stages.compare ${item}
      deps: [data/images, models/network, data/links/factory_files, "data/fingerprints/compare-${item}"]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate, attack.extra,
               attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect]
      outs: ["reports/tables/detectors/${item}.parquet"]

  passes:
    foreach: ${experiments.passes}
    do:
      desc: Judge BATer with another number of passes.
      cmd: python -m stages.passes ${item}
      deps: [data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet, models/network,
             data/links/factory_files, data/fingerprints/passes]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate, attack.eps,
               attack.round_to_8_bits, attack.batch_size, attack.protect]
      outs: ["reports/tables/passes/${item}.parquet"]

  train_twin:
    foreach: ${experiments.networks}
    do:
      desc: Train the network without weight noise.
      cmd: python -m stages.train_twin
      deps: [data/images/train.parquet, data/links/weights, data/links/factory_files,
             data/fingerprints/train_twin]
      params: [seed, device, model, served, train]
      outs: [models/twin]

  attack_twin:
    foreach: ${experiments.networks}
    do:
      desc: Attack that deterministic baseline with PGD.
      cmd: python -m stages.attack_twin
      deps: [data/images/clean.parquet, models/twin, data/links/factory_files, data/fingerprints/attack_twin]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.protect, attack.pgd,
               attack.eps]
      outs: [{data/twin/pgd.parquet: {push: false}}]

  compare_twin:
    foreach: ${experiments.networks}
    do:
      desc: Judge BATer on the network and on its deterministic baseline, class by class.
      cmd: python -m stages.compare_twin
      deps: [data/images/train.parquet, data/images/clean.parquet, data/images/pgd.parquet,
             data/twin/pgd.parquet, models/twin, models/network, data/links/factory_files,
             data/fingerprints/compare_twin]
      params: [seed, device, model.name, model.mode, sample, references, features, detector, evaluate, attack.eps,
               attack.round_to_8_bits, attack.batch_size, attack.protect]
      outs: [reports/tables/networks/twin.parquet]

  proposition:
    foreach: ${experiments.noise_scales}
    do:
      desc: Check that weight noise does not shrink an attack's effect.
      cmd: python -m stages.proposition ${item}
      deps: [data/images/clean.parquet, data/images/pgd.parquet, models/network, data/links/factory_files,
             data/fingerprints/proposition]
      params: [seed, device, model.name]
      outs: ["reports/tables/noise_scales/${item}.parquet"]

  evasion:
    foreach: ${experiments.evasion_eps}
    do:
      desc: Repeat the adaptive attacks with another budget.
      cmd: python -m stages.evasion ${item}
      deps: [data/images/clean.parquet, models/detector, reports/scores.parquet, data/links/factory_files,
             data/fingerprints/evasion]
      params: [seed, device, model.name, attack.round_to_8_bits, attack.batch_size, attack.protect, adaptive.attacks,
               adaptive.images, adaptive.steps, adaptive.restarts, adaptive.queries, adaptive.joint_weight,
               adaptive.targets, adaptive.long_steps, adaptive.random_steps, evaluate]
      outs: ["reports/tables/evasion_eps/${item}.parquet"]

  evasion_curve:
    foreach: ${experiments.evasion_curve}
    do:
      desc: Measure evasion against the false-alarm rate.
      cmd: python -m stages.evasion_curve ${item}
      deps: [data/images/clean.parquet, models/detector, reports/scores.parquet, data/stress,
             data/survivors.parquet, data/links/factory_files, data/fingerprints/evasion_curve]
      params: [seed, device, model.name, attack.eps, attack.round_to_8_bits, attack.batch_size, attack.protect,
               adaptive]
      outs: ["reports/tables/evasion_curve/${item}.parquet"]

  smooth:
    foreach: ${experiments.smoothing}
    do:
      desc: Calibrate and save a detector that answers by the votes of noisy copies.
      cmd: python -m stages.smooth ${item}
      deps: [data/images/clean.parquet, models/network, data/links/factory_files, data/fingerprints/smooth]
      params: [seed, device, model.name, sample.passes, detector.fpr, certify.votes]
      outs: ["models/smoothed/${item}"]

  certify:
    foreach: ${experiments.smoothing}
    do:
      desc: Certify that detector against L2 attacks, and attack it.
      cmd: python -m stages.certify ${item}
      deps: [data/images/clean.parquet, "models/smoothed/${item}", data/links/factory_files,
             data/fingerprints/certify]
      params: [seed, device, model.name, certify.draws, certify.alpha, certify.radii, certify.images,
               certify.attack_steps, certify.attack_draws]
      outs: ["reports/tables/smoothing/${item}.parquet"]

  audit:
    foreach: ${experiments.audits}
    do:
      desc: Find the fewest changes to the fitting rows that let attacks pass.
      cmd: python -m stages.audit ${item}
      deps: [features/distances, features/added.parquet, models/detector, data/fingerprints/audit]
      params: [attack.extra, detector, audit]
      outs: [{"reports/tables/audits/${item}.parquet": {push: false}}]

  train_defence:
    foreach: ${defences.compare}
    do:
      desc: Train one defence's network.
      cmd: python -m stages.train_defence ${key}
      deps: [data/images/train.parquet, models/network, data/links/weights, data/links/factory_files,
             "data/fingerprints/train_defence-${key}"]
      params: [seed, device, model, served, train, "defences.compare.${key}"]
      outs: ["models/defences/${key}"]

  defence:
    foreach: ${defences.compare}
    do:
      desc: Measure one defence's accuracy, robustness and cost.
      cmd: python -m stages.defence ${key}
      deps: [data/images/train.parquet, data/images/clean.parquet, "models/defences/${key}",
             data/links/outliers, data/links/outliers_linked_folders, data/links/factory_files,
             "data/fingerprints/defence-${key}"]
      params: [seed, device, model.name, train, sample.passes, detector.fpr, attack.eps, attack.round_to_8_bits,
               attack.batch_size, attack.protect, adaptive.attacks, adaptive.images, adaptive.steps,
               adaptive.restarts, adaptive.queries, adaptive.joint_weight, "defences.compare.${key}",
               defences.images, defences.eps, defences.steps, defences.outliers]
      outs: ["reports/tables/defences/${key}.parquet"]

  report:
    desc: Draw the figures, and write the two pages.
    cmd: python -m stages.report
    deps: [reports/metrics.json, reports/scores.parquet, reports/single_attack.parquet, reports/layers.parquet,
           reports/provenance.json, reports/deviations.parquet, reports/plots/training.json, models/detector,
           features/references.parquet, features/activations, features/distances, data/images, data/sparse,
           data/stress, data/survivors.parquet, reports/tables, data/links/factory_files,
           data/fingerprints/report]
    params: [device, model.name, attack.extra, adaptive.attacks, adaptive.targets, adaptive.outside,
             adaptive.transfer_from, defences.compare, experiments]
    outs: [reports/figures, reports/report.html, {reports/private: {cache: false}},
           {reports/private.html: {cache: false}}]

plots:
  - reports/plots/roc.json:
      {template: stages/series.vl.json, title: ROC curves, x: fpr, y: tpr,
       x_label: share of clean images flagged, y_label: share of successful attacks flagged}
  - reports/plots/scores.json:
      {template: stages/series.vl.json, title: Score histograms, x: asinh_score, y: share,
       x_label: asinh of the score, y_label: share of images}
  - reports/plots/training.json:
      {template: stages/series.vl.json, title: Training, x: epoch, y: value, y_label: on training batches}
