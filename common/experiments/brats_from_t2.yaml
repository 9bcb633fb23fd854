# Runs on what `tta-bundles prepare brats` writes.
title: "BraTS whole tumor: from T2"
cohorts:
  T2 to T1ce: {test: t1ce_test, source: t2_train, target: t1ce_train, unit: mm}
  T2 to T1: {test: t1_test, source: t2_train, target: t1_train, unit: mm}
  T2 to FLAIR: {test: flair_test, source: t2_train, target: flair_train, unit: mm}
models:
  source: &source {bundle: no_adap, data: source, profile: paper, max_grid: 240}
  oracle: {<<: *source, data: target}
  vae: {bundle: latent_clone, model: source, profile: paper, data: source}
  ssda_1: {bundle: ssda_minus, model: vae, profile: paper, data: target, subjects: 1}
  ssda_5: {bundle: ssda_minus, model: vae, profile: paper, data: target, subjects: 5}
tables:
  - rows:
      NoAdap: {bundle: no_adap, model: source}
      Latent clone: {bundle: latent_clone, model: vae, profile: paper}
      SSDA⁻, 1 subject: {bundle: ssda_minus, model: ssda_1, profile: paper}
      SSDA⁻, 5 subjects: {bundle: ssda_minus, model: ssda_5, profile: paper}
      auto: {bundle: auto, model: vae}
      Oracle: {bundle: no_adap, model: oracle}
