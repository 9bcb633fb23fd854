# Runs on what `tta-bundles prepare mmwhs` writes.
title: "MMWHS: MR to CT"
cohorts:
  MR to CT: {test: ct_test, source: mr_train, target: ct_train, unit: vox}
models:
  source: &source {bundle: no_adap, data: source, profile: paper, plane: coronal, max_grid: 256}
  oracle: {<<: *source, data: target}
  denoiser: {bundle: ttdae, model: source, data: source}
  adami: {bundle: adami, model: source, data: target}
  vae: {bundle: latent_clone, model: source, profile: paper, data: source}
  ssda_1: {bundle: ssda_minus, model: vae, profile: paper, data: target, subjects: 1}
  ssda_5: {bundle: ssda_minus, model: vae, profile: paper, data: target, subjects: 5}
tables:
  - rows:
      NoAdap: {bundle: no_adap, model: source}
      AdaMI: {bundle: adami, model: adami, profile: paper}
      TTDAE: {bundle: ttdae, model: denoiser, profile: paper}
      Tent: {bundle: tent, model: source, profile: paper}
      TTAS_R: {bundle: ttas_r, model: source, profile: paper, tags: labels}
      TTAS_RC: {bundle: ttas_rc, model: source, profile: paper, tags: labels}
      TTAS_RD: {bundle: ttas_rd, model: source, profile: paper, tags: labels}
      Latent clone: {bundle: latent_clone, model: vae, profile: paper}
      SSDA⁻, 1 subject: {bundle: ssda_minus, model: ssda_1, profile: paper}
      SSDA⁻, 5 subjects: {bundle: ssda_minus, model: ssda_5, profile: paper}
      auto: {bundle: auto, model: vae}
      Oracle: {bundle: no_adap, model: oracle}
