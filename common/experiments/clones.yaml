# The source of docs/results_clones.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results of the latent clone
text: |
  This page is written by `tta-bundles compare clones`, through `make results DATA=...`, from one seed. The source models and
  Oracles use `augmentation: paper`, and all else has its defaults. `results.md` describes the cohorts, which are small and
  were in view when the defaults were chosen.

  Hardware: an Intel Xeon (Skylake, 2 GHz, float32), one thread for each of two workers.
cohorts:
  FLAIR: {test: brain/flair_test, source: brain/t2_train, target: brain/flair_train, group: Shifts}
  CT to MR: {test: abdomen/mr_test, source: abdomen/ct_train, target: abdomen/mr_train, group: Shifts}
  MR to CT: {test: abdomen/ct_test, source: abdomen/mr_train, target: abdomen/ct_train, group: Shifts}
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, target: cardiac/lge_train, group: Others}
  T1: {test: brain/t1_test, source: brain/t2_train, target: brain/t1_train, group: Others}
  T1ce: {test: brain/t1ce_test, source: brain/t2_train, target: brain/t1ce_train, group: Others}
  ACDC: {test: cardiac/acdc_test, source: cardiac/bssfp_train, group: Others, unit: vox}
  HK: &hk {test: prostate/hk_test, source: prostate/runmc_train, group: Others, unit: vox}
  BIDMC: {<<: *hk, test: prostate/bidmc_test}
  UCL: {<<: *hk, test: prostate/ucl_test}

models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  oracle: {bundle: no_adap, data: target, augmentation: paper}
  vae: &vae {bundle: latent_clone, model: paper, data: source}
  no_edges: {<<: *vae, edges: false}
  ssda_5: &ssda {bundle: ssda_minus, model: vae, data: target, subjects: 5}
  global_only: {<<: *ssda, local_loss: false}
  plain: {<<: *ssda, model: paper, clone: false, local_loss: false, source_weight: 0}

tables:
  - title: The search, and the gap to the Oracle
    text: |
      The labels are those of a separate cohort. The Oracle is trained from scratch, on all of it. SSDA⁻'s mean of clone and
      scan was chosen on FLAIR and CT to MR.
    cohorts: [Shifts]
    detail: false
    rows:
      NoAdap: &no_adap {bundle: no_adap, model: paper}
      Clone, no search: &encoded {bundle: latent_clone, model: vae, steps: 0}
      Clone: &clone {bundle: latent_clone, model: vae}
      Clone, 20 steps: {<<: *clone, steps: 20}
      SSDA⁻: &finetuned {bundle: ssda_minus, model: ssda_5}
      Plain fine-tuning: &plain {bundle: ssda_minus, model: plain}
      Oracle: {bundle: no_adap, model: oracle}

  - title: On the other seven shifts
    text: ACDC and the prostate sites have no separate cohort to fine-tune on.
    cohorts: [Others]
    detail: false
    rows:
      NoAdap: *no_adap
      Clone, no search: *encoded
      Clone: *clone
      SSDA⁻: *finetuned
      Plain fine-tuning: *plain

  - title: The paper's ablation
    cohorts: [FLAIR]
    detail: false
    rows:
      NoAdap: *no_adap
      Clone, no edges: {<<: *clone, model: no_edges}
      Clone, L1 distance: {<<: *clone, distance: l1}
      Clone, L2 distance: {<<: *clone, distance: l2}
      Clone: *clone
      With the global loss: {<<: *finetuned, model: global_only}
      With the global and local losses: *finetuned
