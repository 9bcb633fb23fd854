# Runs on what `tta-bundles prepare mmwhs` writes.
title: "MMWHS: the parts of the clone and SSDA⁻"
cohorts:
  MR to CT: {test: ct_test, source: mr_train, target: ct_train, unit: vox}
  CT to MR: {test: mr_test, source: ct_train, target: mr_train, unit: vox}
models:
  source: &source {bundle: no_adap, data: source, profile: paper, plane: coronal, max_grid: 256}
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
