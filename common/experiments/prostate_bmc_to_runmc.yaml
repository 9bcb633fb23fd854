# Runs on what `tta-bundles prepare prostate` writes.
title: "Prostate: BMC to RUNMC"
cohorts:
  BMC to RUNMC: {test: runmc_test, source: bmc_train, target: runmc_train, unit: vox}
models:
  source: &source {bundle: no_adap, data: source, profile: paper, max_grid: 384}
  oracle: {<<: *source, data: target}
  denoiser: {bundle: ttdae, model: source, data: source}
  adami: {bundle: adami, model: source, data: target}
tables:
  - rows:
      NoAdap: {bundle: no_adap, model: source}
      AdaMI: {bundle: adami, model: adami, profile: paper}
      TTDAE: {bundle: ttdae, model: denoiser, profile: paper}
      Tent: {bundle: tent, model: source, profile: paper}
      TTAS_R: {bundle: ttas_r, model: source, profile: paper, tags: labels}
      TTAS_RC: {bundle: ttas_rc, model: source, profile: paper, tags: labels}
      TTAS_RD: {bundle: ttas_rd, model: source, profile: paper, tags: labels}
      auto: {bundle: auto, model: source}
      Oracle: {bundle: no_adap, model: oracle}
