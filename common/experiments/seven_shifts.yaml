# The source of docs/results.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results
text: |
  TEXT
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
      MAIN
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
      auto, no VAE: {bundle: auto, model: paper}
      auto: &auto {bundle: auto, model: vae}
      NoAdap, robust: {bundle: no_adap, model: robust, baseline: "NoAdap, robust"}
      auto, robust: {bundle: auto, model: robust, baseline: "NoAdap, robust"}
      Oracle: {bundle: no_adap, model: oracle}

  - title: The parts of auto
    text: |
      PARTS
    cohorts: [Main]
    detail: false
    rows:
      NoAdap: *no_adap
      auto: *auto
      One other candidate:
        {<<: *auto, "inferer#candidates": [{_target_: common.Candidate, statistics: 1}]}
      No appearance cue: {<<: *auto, "inferer#refinement#appearance": 0}
      No shape cues: {<<: *auto, "inferer#refinement#compactness": 0, "inferer#refinement#components": false}
      No self-training: {<<: *auto, steps: 0}
      No checks: {<<: *auto, "inferer#settled": 2, "inferer#guard": false}
      No VAE: {<<: *auto, model: paper}
      No VAE, no self-training: {<<: *auto, model: paper, steps: 0}

  - title: Profiles
    text: |
      PROFILES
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
      CLONES
    cohorts: [Main]
    detail: false
    rows:
      NoAdap: *no_adap
      fast: *clone
      No search: {<<: *clone, steps: 0}
      paper: {<<: *clone, profile: paper}

  - title: The parts of the clone and of SSDA
    text: |
      SSDA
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

  - title: A third party's 3D InstanceNorm network
    text: |
      UNET
    cohorts: [HK, BIDMC, UCL]
    detail: false
    rows:
      NoAdap: &unet {bundle: no_adap, source_bundle: "{output_dir}/stock/unet_instance_softmax"}
      tent: {<<: *unet, bundle: tent}
      ttas_rc: {<<: *unet, bundle: ttas_rc}
      auto: {<<: *unet, bundle: auto}
      ttas_rc, priors file: &unet_priors {<<: *unet, bundle: ttas_rc, priors: "{output_dir}/stock/unet_instance_softmax.json"}
      auto, priors file: {<<: *unet_priors, bundle: auto}

  - title: A third party's 3D GroupNorm sigmoid network
    text: |
      SEGRES
    cohorts: [LGE]
    detail: false
    rows:
      NoAdap: &sigmoid
        bundle: no_adap
        source_bundle: "{output_dir}/stock/segresnet_group_sigmoid"
        label_codes: {left heart: [200, 500], left ventricle: 500, right ventricle: 600}
      tent: {<<: *sigmoid, bundle: tent}
      ttas_rc: {<<: *sigmoid, bundle: ttas_rc}
      auto: {<<: *sigmoid, bundle: auto}
      ttas_rc, priors file: &sigmoid_priors {<<: *sigmoid, bundle: ttas_rc, priors: "{output_dir}/stock/segresnet_group_sigmoid.json"}
      auto, priors file: {<<: *sigmoid_priors, bundle: auto}
