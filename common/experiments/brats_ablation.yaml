# Runs on what `tta-bundles prepare brats` writes.
title: "BraTS whole tumor: the parts of the clone and SSDA⁻"
cohorts:
  T2 to T1ce: {test: t1ce_test, source: t2_train, target: t1ce_train, unit: mm}
  T2 to T1: {test: t1_test, source: t2_train, target: t1_train, unit: mm}
  T2 to FLAIR: {test: flair_test, source: t2_train, target: flair_train, unit: mm}
models:
  source: &source {bundle: no_adap, data: source, profile: paper, max_grid: 240}
  vae: {bundle: latent_clone, model: source, profile: paper, data: source}
  ssda_5: &ssda {bundle: ssda_minus, model: vae, profile: paper, data: target, subjects: 5}
  no_edges: {bundle: latent_clone, model: source, profile: paper, data: source, edges: false}
  global_only: {<<: *ssda, local_loss: false}
tables:
  - rows:
      NoAdap: {bundle: no_adap, model: source}
      (a) Clone without edges: {bundle: latent_clone, model: no_edges, profile: paper}
      (b) Clone: {bundle: latent_clone, model: vae, profile: paper}
      (c) With the global loss: {bundle: ssda_minus, model: global_only, profile: paper}
      (d) With both losses: {bundle: ssda_minus, model: ssda_5, profile: paper}
