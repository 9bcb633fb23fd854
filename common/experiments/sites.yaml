# The source of docs/results_sites.md and results_labels.md: `make results DATA=...`. The cohorts are not distributed.
title: Results of adaptation to a site
text: |
  This page is written by `tta-bundles compare sites`, which `make results DATA=...` calls, from one seed. Every adaptation is as long
  as a CPU's default, which is a fifth to a third of a GPU's. The cohorts and their credits are those of `results.md`, and so
  is the judge that was fitted without each task.

  A model is adapted on one cohort (20 LGE, 24 FLAIR, 8 MR or 18 CT scans), and scored with `no_adap` on other subjects of
  that site. The augmentation and the learning rate were chosen on FLAIR and CT to MR, with their test subjects in view, and
  `adami`'s learning rate on LGE and CT to MR. No setting of the adaptation to a site was tried on MR to CT.

  Hardware: an AMD EPYC (Zen 3, float32), one thread for each of two workers.
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train, target: cardiac/lge_train, group: Shifts, values: {task: cardiac}}
  FLAIR: {test: brain/flair_test, source: brain/t2_train, target: brain/flair_train, group: Shifts, values: {task: brain}}
  CT to MR:
    test: abdomen/mr_test
    source: abdomen/ct_train
    target: abdomen/mr_train
    group: Shifts
    values: {task: abdomen, nnunet: "{data}/../models/abdomen/nnUNetTrainerNoMirroring__nnUNetPlans__3d_fullres"}
  MR to CT: {test: abdomen/ct_test, source: abdomen/mr_train, target: abdomen/ct_train, group: Shifts, values: {task: abdomen}}
  bSSFP: {test: cardiac/bssfp_test, source: cardiac/bssfp_train, target: cardiac/bssfp_test, group: Own, values: {task: cardiac}}
  T2: {test: brain/t2_test, source: brain/t2_train, target: brain/t2_test, group: Own, values: {task: brain}}
  CT: {test: abdomen/ct_test, source: abdomen/ct_train, target: abdomen/ct_test, group: Own, values: {task: abdomen}}

models:
  robust: {bundle: no_adap, data: source}
  oracle: {bundle: no_adap, data: target}
  site: &site {bundle: auto, model: robust, data: target, calibration: "without_{task}", epochs: 8}
  site_1: {<<: *site, labels: 1}
  site_5: {<<: *site, labels: 5}
  strays: {<<: *site, strays: prostate/ucl_test}
  adami: {bundle: adami, model: robust, data: target, epochs: 8}
  vae: {bundle: latent_clone, model: robust, data: source, epochs: 40}
  ssda: &ssda {bundle: ssda_minus, model: vae, data: target, subjects: 1, epochs: 3}
  plain: {<<: [&plain {clone: false, local_loss: false, source_weight: 0}, *ssda], model: robust}
  ranked: &again {<<: *site, model: site, rounds: 1, labels: 3, choice: ranking, "train#trainer#check": false}
  random_0: {<<: *again, choice: 0}
  random_1: {<<: *again, choice: 1}
  random_2: {<<: *again, choice: 2}
  nnunet_site: &nnunet_site {bundle: auto, checkpoint: "{nnunet}", data: target, calibration: "without_{task}", epochs: 8}
  nnunet_site_1: {<<: *nnunet_site, labels: 1}
  nnunet_site_5: {<<: *nnunet_site, labels: 5}
  nnunet_adami: {bundle: adami, checkpoint: "{nnunet}", data: target, epochs: 8}
  nnunet_plain: {<<: *plain, bundle: ssda_minus, checkpoint: "{nnunet}", data: target, subjects: 1, epochs: 3}

tables:
  - title: With no labels
    text: The source models are ours, trained with the robust augmentation.
    cohorts: [Shifts]
    detail: false
    rows:
      NoAdap: &source {bundle: no_adap, model: robust}
      auto, scan by scan: {bundle: auto, model: robust, "inferer#calibration": "without_{task}"}
      Site model: &adapted {bundle: no_adap, model: site}
      adami: {bundle: adami, model: adami}

  - title: An nnU-Net, with no labels
    text: It has no priors file.
    cohorts: [CT to MR]
    detail: false
    rows:
      NoAdap: &nnunet {bundle: no_adap, checkpoint: "{nnunet}"}
      auto, scan by scan: {bundle: auto, checkpoint: "{nnunet}", "inferer#calibration": "without_{task}"}
      Site model: {bundle: no_adap, model: nnunet_site}
      adami: {bundle: adami, model: nnunet_adami}

  - title: With one label
    text: The label is the first by name.
    cohorts: [Shifts]
    detail: false
    rows:
      NoAdap: *source
      Site model: &one {bundle: no_adap, model: site_1}
      Plain fine-tuning: {bundle: ssda_minus, model: plain}

  - title: Against SSDA⁻ and the Oracle
    text: The Oracle is trained from scratch, on all the site's labels. The heart and the brain are not measured.
    cohorts: [CT to MR, MR to CT]
    detail: false
    rows:
      NoAdap: *source
      ssda_minus, 1: {bundle: ssda_minus, model: ssda}
      Site model, 1: *one
      Site model, 5: {bundle: no_adap, model: site_5}
      Oracle: {bundle: no_adap, model: oracle}

  - title: An nnU-Net, with labels
    cohorts: [CT to MR]
    detail: false
    rows:
      NoAdap: *nnunet
      Plain fine-tuning, 1: {bundle: ssda_minus, model: nnunet_plain}
      Site model, 1: {bundle: no_adap, model: nnunet_site_1}
      Site model, 5: {bundle: no_adap, model: nnunet_site_5}

  - title: Which scans to label
    text: The site model is adapted for one more round, with three labels. No scan is kept back, so the round always counts.
    cohorts: [MR to CT]
    detail: false
    rows:
      Site model: *adapted
      By the ranking: {bundle: no_adap, model: ranked}
      At random, first draw: {bundle: no_adap, model: random_0}
      At random, second draw: {bundle: no_adap, model: random_1}
      At random, third draw: {bundle: no_adap, model: random_2}

  - title: With no shift
    text: Each model is adapted to unseen scans of its own site, and scored on them.
    cohorts: [Own]
    detail: false
    rows:
      NoAdap: *source
      Site model: *adapted

  - title: With scans of another body part
    text: A fifth of the site's scans show the pelvis.
    cohorts: [CT to MR]
    detail: false
    rows:
      NoAdap: *source
      Site model: *adapted
      Site model, with those: {bundle: no_adap, model: strays}
