# Every method on the ten shifts. The cohorts are not distributed.
title: Results of every method
text: |
  This page is written by `tta-bundles compare every_method`, from one seed and one set of
  defaults, which were chosen with these subjects in view. `results.md` describes the cohorts. They are small, and are not
  the papers' data sets. Each cohort's classes and distances are in `results.csv`.
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, target: cardiac/lge_train, group: Main, values: &heart {task: cardiac}}
  HK: &hk {test: prostate/hk_test, source: prostate/runmc_train, target: prostate/hk_test, group: Main, unit: vox, values: {task: prostate}}
  BIDMC: {<<: *hk, test: prostate/bidmc_test, target: prostate/bidmc_test}
  UCL: {<<: *hk, test: prostate/ucl_test, target: prostate/ucl_test}
  FLAIR: &flair {test: brain/flair_test, source: brain/t2_train, target: brain/flair_train, group: Main, values: {task: brain}}
  ACDC: {test: cardiac/acdc_test, source: cardiac/bssfp_train, target: cardiac/acdc_test, group: New, unit: vox, values: *heart}
  CT to MR: &mr {test: abdomen/mr_test, source: abdomen/ct_train, target: abdomen/mr_train, group: New, values: {task: abdomen}}
  MR to CT: {<<: *mr, test: abdomen/ct_test, source: abdomen/mr_train, target: abdomen/ct_train}
  T1: {<<: *flair, test: brain/t1_test, target: brain/t1_train, group: Hard}
  T1ce: {<<: *flair, test: brain/t1ce_test, target: brain/t1ce_train, group: Hard}
  bSSFP: {test: cardiac/bssfp_test, source: cardiac/bssfp_train, group: Unshifted, values: *heart}
  RUNMC: {<<: *hk, test: prostate/runmc_test, target: null, group: Unshifted, unit: mm}
  T2: {<<: *flair, test: brain/t2_test, target: null, group: Unshifted}
  CT: {<<: *mr, test: abdomen/ct_test, target: null, group: Unshifted}

models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  oracle: {bundle: no_adap, data: target, augmentation: paper}
  adami: {bundle: adami, model: paper, data: target}
  denoiser: {bundle: ttdae, model: paper, data: source}
  vae: {bundle: latent_clone, model: paper, data: source}
  ssda_1: {bundle: ssda_minus, model: vae, data: target, subjects: 1}
  ssda_5: &ssda {bundle: ssda_minus, model: vae, data: target, subjects: 5}
  plain: {<<: *ssda, model: paper, clone: false, local_loss: false, source_weight: 0}

tables:
  - title: With no labels
    text: |
      The source models use `augmentation: paper`. `adami` is fitted on other scans of the site or, for the prostate and ACDC,
      on the test scans. `auto`'s judge was fitted on the other tasks.
    detail: false
    rows:
      NoAdap: &no_adap {bundle: no_adap, model: paper}
      tent: {bundle: tent, model: paper}
      ttas_r: {bundle: ttas_r, model: paper}
      ttas_rc: {bundle: ttas_rc, model: paper}
      ttas_rd: {bundle: ttas_rd, model: paper}
      ttas_r, tagged: {bundle: ttas_r, model: paper, tags: labels}
      ttas_rc, tagged: &tagged {bundle: ttas_rc, model: paper, tags: labels}
      ttas_rd, tagged: {bundle: ttas_rd, model: paper, tags: labels}
      adami: {bundle: adami, model: adami}
      ttdae: {bundle: ttdae, model: denoiser}
      latent_clone: &clone {bundle: latent_clone, model: vae}
      auto: {bundle: auto, model: paper, "inferer#calibration": "without_{task}"}

  - title: With labels
    text: |
      The labels are those of the first subjects, by name, of a separate cohort, which the prostate and ACDC lack. The Oracle
      is trained from scratch, on all of that cohort.
    cohorts: [LGE, FLAIR, CT to MR, MR to CT, T1, T1ce]
    detail: false
    rows:
      NoAdap: *no_adap
      latent_clone: *clone
      ssda_minus, 1: {bundle: ssda_minus, model: ssda_1}
      ssda_minus, 5: {bundle: ssda_minus, model: ssda_5}
      Plain fine-tuning, 5: {bundle: ssda_minus, model: plain}
      Oracle: {bundle: no_adap, model: oracle}

  - title: The floor and the tolerance
    text: |
      One constant of `ttas_rc` is changed: the floor under an absent class's ratio, or the centroid's band.
    cohorts: [Main]
    detail: false
    rows:
      NoAdap: *no_adap
      ttas_rc: *tagged
      Floor 1e-10: {<<: *tagged, "inferer#terms#1#floor": 1.0e-10}
      Tolerance 0.1: {<<: *tagged, "inferer#terms#2#tolerance": 0.1}
