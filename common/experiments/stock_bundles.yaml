# The source of docs/results_bundles.md: `make results DATA=...`.
title: Results on other people's bundles
text: |
  This page is written by `tta-bundles compare stock_bundles`, through `make results DATA=...`, from one seed. The cohorts
  are those of `results.md`, and some of the defaults were chosen on them.

  Hardware: an AMD EPYC (Zen 5, native bfloat16).
cohorts:
  HK: {test: prostate/hk_test, unit: vox}
  BIDMC: {test: prostate/bidmc_test, unit: vox}
  UCL: {test: prostate/ucl_test, unit: vox}
  LGE: {test: cardiac/lge_test}

tables:
  - title: A 3D InstanceNorm network
    text: |
      MONAI's default UNet with a sliding window, trained on RUNMC for 1,200 steps with stock MONAI code
      (`tests/benchmarks/stock.py`), and used through `--source_bundle`. The priors file is measured on its training labels.
    cohorts: [HK, BIDMC, UCL]
    detail: false
    rows:
      NoAdap: &unet {bundle: no_adap, source_bundle: "{output_dir}/stock/unet_instance_softmax"}
      tent: {<<: *unet, bundle: tent}
      ttas_rc: {<<: *unet, bundle: ttas_rc}
      ttas_rc, tagged: {<<: *unet, bundle: ttas_rc, tags: labels}
      ttas_rc, priors file: &unet_priors {<<: *unet, bundle: ttas_rc, priors: "{output_dir}/stock/unet_instance_softmax.json"}
      auto: {<<: *unet, bundle: auto}
      auto, priors file: {<<: *unet_priors, bundle: auto}

  - title: A 3D GroupNorm sigmoid network
    text: |
      MONAI's SegResNet with a sliding window, trained on bSSFP in the same way. Its three outputs overlap: the left heart
      holds the left ventricle.
    cohorts: [LGE]
    detail: false
    rows:
      NoAdap: &sigmoid
        bundle: no_adap
        source_bundle: "{output_dir}/stock/segresnet_group_sigmoid"
        label_codes: {left heart: [200, 500], left ventricle: 500, right ventricle: 600}
      tent: {<<: *sigmoid, bundle: tent}
      ttas_rc: {<<: *sigmoid, bundle: ttas_rc}
      ttas_rc, priors file: &sigmoid_priors {<<: *sigmoid, bundle: ttas_rc, priors: "{output_dir}/stock/segresnet_group_sigmoid.json"}
      auto: {<<: *sigmoid, bundle: auto}
      auto, priors file: {<<: *sigmoid_priors, bundle: auto}
