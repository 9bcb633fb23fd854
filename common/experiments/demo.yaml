title: Every method on SYNTHETIC subjects
text: Heart-like phantoms from two made-up scanners. They show that the product runs, and say nothing of real scans.
cohorts:
  New scanner: {test: target_test, source: source_train, target: target_train}
models:
  source: &small
    bundle: no_adap
    data: source
    augmentation: paper
    network_args: {channels: [16, 24, 32], strides: [2, 2]}
    learning_rate: 0.01
    batch_size: 8
    epochs: 4
  vae: {bundle: latent_clone, model: source, data: source, epochs: 3}
  finetuned: {bundle: ssda_minus, model: vae, data: target, subjects: 1, epochs: 1}
  adami: {bundle: adami, model: source, data: target, epochs: 2}
  denoiser: {bundle: ttdae, model: source, data: source, epochs: 1}
  site: {bundle: auto, model: source, data: target, epochs: 2, rounds: 1}
  oracle: {<<: *small, data: target}
tables:
  - rows:
      NoAdap: {bundle: no_adap, model: source}
      tent: {bundle: tent, model: source}
      ttas_r: {bundle: ttas_r, model: source}
      ttas_rc: {bundle: ttas_rc, model: source}
      ttas_rd: {bundle: ttas_rd, model: source}
      latent_clone: {bundle: latent_clone, model: vae}
      ssda_minus: {bundle: ssda_minus, model: finetuned}
      adami: {bundle: adami, model: adami}
      ttdae: {bundle: ttdae, model: denoiser}
      auto: {bundle: auto, model: vae}
      auto, for the site: {bundle: no_adap, model: site}
      Oracle: {bundle: no_adap, model: oracle}
