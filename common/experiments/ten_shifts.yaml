# The source of docs/results.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results
text: |
  This page is written by `tta-bundles compare ten_shifts --workers 2`, through `make results DATA=...`, from one seed and
  one set of defaults. Retraining a source model moves a mean by about two points. These are not the papers' data sets, so
  nothing here reproduces their tables. [The CSV](results.csv) has each cohort's classes and distances.

  What is held out: each task is scored by a judge that was fitted on the other three, and never on MR to CT. The design of
  auto, its 15 numbers, the warning's thresholds and the robust recipe were chosen with these subjects in view.
  Neither the judge nor those numbers saw the [two MONAI bundles](results_bundles.md).

  Heart, three classes: from bSSFP (25 subjects) to LGE, and to ACDC with the whole chest in view. MS-CMRSeg 2019 crops,
  Zhuang, IEEE TPAMI 2019, and Wu and Zhuang, IEEE TMI 2021; Bernard et al., IEEE TMI 2018. Prostate: from RUNMC (28) to HK,
  BIDMC and UCL. NCI-ISBI 2013, Bloch et al., TCIA 2015; PROMISE12, Litjens et al., Medical Image Analysis 2014. Whole brain
  tumor: from T2 (24) to FLAIR, T1 and T1ce. BraTS 2018 at 2 mm; Menze et al., IEEE TMI 2015; Bakas et al., Scientific Data
  2017. Four abdominal organs: between CT (18) and MR (8). BTCV, Landman et al., MICCAI 2015; CHAOS, Kavur et al., Medical
  Image Analysis 2021. The scans are not distributed with this project.

  Hardware: an Intel Xeon (Skylake, 2 GHz, float32), one thread for each of two workers, with the versions in `constraints.txt`.
  The machine is shared, and the same run can take twice as long: for speed, see [performance](performance.md).
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, group: Main, values: &heart {task: cardiac}}
  HK: &hk
    test: prostate/hk_test
    source: prostate/runmc_train
    group: Main
    unit: vox
    values: {task: prostate, axes: LPS, nnunet: "{data}/../models/prostate/nnUNetTrainer__nnUNetPlans__3d_fullres"}
  BIDMC: {<<: *hk, test: prostate/bidmc_test}
  UCL: {<<: *hk, test: prostate/ucl_test}
  FLAIR: &flair {test: brain/flair_test, source: brain/t2_train, group: Main, values: {task: brain}}
  ACDC: {test: cardiac/acdc_test, source: cardiac/bssfp_train, group: New, unit: vox, values: *heart}
  CT to MR: &mr
    test: abdomen/mr_test
    source: abdomen/ct_train
    group: New
    values: {task: abdomen, axes: LAS, nnunet: "{data}/../models/abdomen/nnUNetTrainerNoMirroring__nnUNetPlans__3d_fullres"}
  MR to CT: {test: abdomen/ct_test, source: abdomen/mr_train, group: New, values: {task: abdomen}}
  T1: {<<: *flair, test: brain/t1_test, group: Hard}
  T1ce: {<<: *flair, test: brain/t1ce_test, group: Hard}
  bSSFP: {test: cardiac/bssfp_test, source: cardiac/bssfp_train, group: Unshifted, values: *heart}
  RUNMC: {<<: *hk, test: prostate/runmc_test, group: Unshifted, unit: mm}
  T2: {<<: *flair, test: brain/t2_test, group: Unshifted}
  CT: {<<: *mr, test: abdomen/ct_test, group: Unshifted}

models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  robust: {bundle: no_adap, data: source}

tables:
  - title: Our source models
    text: |
      Main is LGE, the three prostate sites and FLAIR. New is ACDC, and the abdomen both ways. Hard is T1 and T1ce. Unshifted is
      other subjects of four of the sources. `paper` and `robust` are the [augmentation](training.md) that a model was trained with.
      The papers' methods are on the pages for [shape moments](results_moments.md) and [clones](results_clones.md).
    detail: false
    groups: true
    harm: [Main, New, Hard, Unshifted]
    rows:
      paper: &paper {bundle: no_adap, model: paper, baseline: paper, "inferer#calibration": "without_{task}"}
      paper, auto: &auto {<<: *paper, bundle: auto}
      robust: &robust {<<: *paper, model: robust, baseline: robust}
      robust, auto: {<<: *robust, bundle: auto}

  - title: Two small nnU-Nets
    text: |
      One was trained on RUNMC and one on CT. They are given their `orientation`, and the priors file is measured on their training labels.
    cohorts: [HK, BIDMC, UCL, CT to MR, RUNMC, CT]
    detail: false
    harm: [HK, BIDMC, UCL, CT to MR, RUNMC, CT]
    rows:
      nnU-Net: &nnunet {bundle: no_adap, checkpoint: "{nnunet}", orientation: "{axes}", "inferer#calibration": "without_{task}"}
      nnU-Net, tagged ttas_rc: {<<: *nnunet, bundle: ttas_rc, tags: labels, cohorts: [Main, New]}
      nnU-Net, auto: {<<: *nnunet, bundle: auto}
      nnU-Net, auto, priors file: {<<: *nnunet, bundle: auto, measure: source}

  - title: The parts of auto
    text: |
      Each row takes one part from auto on the `paper` models. Where an organ lies has no weight here, since only the abdomen
      teaches a judge that, and the abdomen is scored by one that never saw it.
    cohorts: [LGE, BIDMC, CT to MR]
    detail: false
    rows:
      NoAdap: {<<: *paper, baseline: NoAdap}
      auto: &whole {<<: *auto, baseline: NoAdap}
      No statistics: {<<: *whole, "inferer#stages#0": []}
      No shading or curves: {<<: *whole, "inferer#stages#1": [], "inferer#stages#2": []}
      No scales or turns: {<<: *whole, "inferer#stages#3": []}
      No intensity cue: {<<: *whole, "inferer#tuning#appearance": 0}
      No shape correction: {<<: *whole, "inferer#tuning#shape": 0}
      No steps on the weights: {<<: *whole, steps: 0}
