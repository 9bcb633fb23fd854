# The source of docs/results_papers.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results of the papers' methods
text: |
  This page is written by `tta-bundles compare seven_shifts`, through `make results DATA=...`, from one seed and one set of
  defaults. The defaults were chosen on these same cohorts, which are small, and retraining a source model moves a mean by
  about two points. These are not the papers' data sets, so nothing here reproduces their tables.

  Heart, three classes: from bSSFP (25 subjects) to LGE. MS-CMRSeg 2019 crops; Zhuang, IEEE TPAMI 2019; Wu and Zhuang, IEEE
  TMI 2021. Prostate: from RUNMC (28) to HK, BIDMC and UCL. NCI-ISBI 2013, Bloch et al., TCIA 2015; PROMISE12, Litjens et
  al., Medical Image Analysis 2014. The last three have nominal spacings, so their distances are in voxels. Whole brain
  tumor: from T2 (24) to FLAIR, T1 and T1ce. BraTS 2018 at 2 mm; Menze et al., IEEE TMI 2015; Bakas et al., Scientific Data
  2017. The scans are not distributed with this project.

  Hardware: one thread of an AMD EPYC (Zen 5, native bfloat16), with the versions in `constraints.txt`. Other jobs shared
  the machine, so the seconds here are only a guide: `docs/performance.md` has the timings.
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, target: cardiac/lge_train, group: Main}
  HK: {test: prostate/hk_test, source: prostate/runmc_train, group: Main, unit: vox}
  BIDMC: {test: prostate/bidmc_test, source: prostate/runmc_train, group: Main, unit: vox}
  UCL: {test: prostate/ucl_test, source: prostate/runmc_train, group: Main, unit: vox}
  FLAIR: {test: brain/flair_test, source: brain/t2_train, target: brain/flair_train, group: Main}
  T1: {test: brain/t1_test, source: brain/t2_train, target: brain/t1_train, group: Hard}
  T1ce: {test: brain/t1ce_test, source: brain/t2_train, target: brain/t1ce_train, group: Hard}
  bSSFP: {test: cardiac/bssfp_test, source: cardiac/bssfp_train, group: Unshifted}
  RUNMC: {test: prostate/runmc_test, source: prostate/runmc_train, group: Unshifted}
  T2: {test: brain/t2_test, source: brain/t2_train, group: Unshifted}

models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  robust: {bundle: no_adap, data: source}
  oracle: {bundle: no_adap, data: target, augmentation: paper}
  vae: {bundle: latent_clone, model: paper, data: source}
  no_edges: {bundle: latent_clone, model: paper, data: source, edges: false}
  ssda_1: {bundle: ssda_minus, model: vae, data: target, subjects: 1}
  ssda_5: &ssda {bundle: ssda_minus, model: vae, data: target, subjects: 5}
  global_only: {<<: *ssda, local_loss: false}
  plain: {<<: *ssda, clone: false, local_loss: false, source_weight: 0}

tables:
  - title: Every method
    text: |
      Source models and Oracles use `augmentation: paper`, except in the robust row. `ssda_minus` has the first 1 or 5
      subjects of a separate labelled target cohort, which the prostate lacks.
    harm: [Main, Unshifted]
    rows:
      NoAdap: &no_adap {bundle: no_adap, model: paper}
      tent: {bundle: tent, model: paper}
      ttas_r: {bundle: ttas_r, model: paper}
      ttas_rc: {bundle: ttas_rc, model: paper}
      ttas_rd: {bundle: ttas_rd, model: paper}
      ttas_r, tagged: {bundle: ttas_r, model: paper, tags: labels}
      ttas_rc, tagged: &tagged {bundle: ttas_rc, model: paper, tags: labels}
      ttas_rd, tagged: {bundle: ttas_rd, model: paper, tags: labels}
      latent_clone: &clone {bundle: latent_clone, model: vae}
      ssda_minus, 1: {bundle: ssda_minus, model: ssda_1}
      ssda_minus, 5: &finetuned {bundle: ssda_minus, model: ssda_5}
      NoAdap, robust: {bundle: no_adap, model: robust, baseline: "NoAdap, robust"}
      Oracle: {bundle: no_adap, model: oracle}

  - title: Profiles
    text: |
      The published schedule against the short one. The short one was tuned on the five main shifts.
    cohorts: [LGE, HK]
    detail: false
    rows:
      NoAdap: *no_adap
      ttas_rc, fast: *tagged
      ttas_rc, paper: {<<: *tagged, profile: paper}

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

  - title: Latent clones
    text: |
      The search does not beat its control, which decodes the starting code. The gain comes from training the VAE to undo a
      disguise. The paper's random start loses the tumor on FLAIR.
    cohorts: [Main]
    detail: false
    rows:
      NoAdap: *no_adap
      fast: *clone
      No search: {<<: *clone, steps: 0}
      paper: {<<: *clone, profile: paper}

  - title: The parts of the clone and of SSDA
    text: |
      The local loss does not help here, and with five labelled subjects, plain fine-tuning on the scans does as well as the
      clone.
    cohorts: [LGE]
    detail: false
    rows:
      NoAdap: *no_adap
      latent_clone: *clone
      L1 distance: {<<: *clone, distance: l1}
      L2 distance: {<<: *clone, distance: l2}
      No edges: {<<: *clone, model: no_edges}
      ssda_minus: *finetuned
      Global loss alone: {<<: *finetuned, model: global_only}
      Plain fine-tuning: {<<: *finetuned, model: plain}
