# The source of docs/results.md: `make results DATA=...`. The cohorts are not distributed with this project.
title: Results
cohorts:
  LGE: {test: cardiac/lge_test, source: cardiac/bssfp_train}
  CT to MR: {test: abdomen/mr_test, source: abdomen/ct_train}
  HK: {test: prostate/hk_test, source: prostate/runmc_train}
  FLAIR: {test: brain/flair_test, source: brain/t2_train}
  MR to CT: {test: abdomen/ct_test, source: abdomen/mr_train}
models:
  paper: {bundle: no_adap, data: source, augmentation: paper}
  robust: {bundle: no_adap, data: source}
tables: []
