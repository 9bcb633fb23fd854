# The source of docs/results_moments.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results of the shape-moment methods
text: |
  This page is written by `tta-bundles compare shape_moments`, through `make results DATA=...`, from one seed and one set of
  defaults, which were chosen with these subjects in view. The source models use `augmentation: paper`. The
  [cohorts](results.md) are small, and are not the paper's data sets. [The CSV](results_moments.csv) has each one's classes and distances.

  Hardware: an Intel Xeon (Skylake, 2 GHz, float32), one thread for each of two workers.
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, target: cardiac/lge_train, group: Main}
  HK: {test: prostate/hk_test, source: prostate/runmc_train, target: prostate/hk_test, group: Main, unit: vox}
  BIDMC: {test: prostate/bidmc_test, source: prostate/runmc_train, target: prostate/bidmc_test, group: Main, unit: vox}
  UCL: {test: prostate/ucl_test, source: prostate/runmc_train, target: prostate/ucl_test, group: Main, unit: vox}
  FLAIR: {test: brain/flair_test, source: brain/t2_train, target: brain/flair_train, group: Main}
  ACDC: {test: cardiac/acdc_test, source: cardiac/bssfp_train, target: cardiac/acdc_test, group: New, unit: vox}
  CT to MR: {test: abdomen/mr_test, source: abdomen/ct_train, target: abdomen/mr_train, group: New}
  MR to CT: {test: abdomen/ct_test, source: abdomen/mr_train, target: abdomen/ct_train, group: New}
  T1: {test: brain/t1_test, source: brain/t2_train, target: brain/t1_train, group: Hard}
  T1ce: {test: brain/t1ce_test, source: brain/t2_train, target: brain/t1ce_train, group: Hard}
  bSSFP: {test: cardiac/bssfp_test, source: cardiac/bssfp_train, group: Unshifted}
  RUNMC: {test: prostate/runmc_test, source: prostate/runmc_train, group: Unshifted}
  T2: {test: brain/t2_test, source: brain/t2_train, group: Unshifted}
  CT: {test: abdomen/ct_test, source: abdomen/ct_train, group: Unshifted}

models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  adami: {bundle: adami, model: paper, data: target}
  denoiser: {bundle: ttdae, model: paper, data: source}

tables:
  - title: On ten shifts, and with none
    text: |
      Main is the first five shifts below. New is the heart with the whole chest in view, and the abdomen from CT to MR and back. Hard
      is a T2 tumor model on T1 and T1ce. Unshifted is other subjects of four of the sources.
    detail: false
    groups: true
    rows:
      NoAdap: &no_adap {bundle: no_adap, model: paper}
      tent: &tent {bundle: tent, model: paper}
      ttas_r: &r {bundle: ttas_r, model: paper}
      ttas_rc: &rc {bundle: ttas_rc, model: paper}
      ttas_rd: &rd {bundle: ttas_rd, model: paper}
      ttas_rc, tagged: &tagged {<<: *rc, tags: labels}

  - title: With the paper's tags and comparators
    text: "`adami` is fitted on other scans of the site or, for the prostate and ACDC, on the test scans."
    cohorts: [Main, New, Hard]
    detail: false
    rows:
      NoAdap: *no_adap
      adami: {bundle: adami, model: adami}
      ttdae: {bundle: ttdae, model: denoiser}
      tent: *tent
      ttas_r, tagged: {<<: *r, tags: labels}
      ttas_rc, tagged: *tagged
      ttas_rd, tagged: {<<: *rd, tags: labels}

  - title: The floor and the tolerance
    text: |
      One constant of `ttas_rc` is changed: the floor under an absent class's ratio, or the centroid's band.
    cohorts: [Main]
    detail: false
    groups: true
    rows:
      NoAdap: *no_adap
      ttas_rc, tagged: *tagged
      Floor 1e-10: {<<: *tagged, "inferer#terms#1#floor": 1.0e-10}
      Tolerance 0.1: {<<: *tagged, "inferer#terms#2#tolerance": 0.1}
