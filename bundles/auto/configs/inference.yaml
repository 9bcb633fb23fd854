# Auto: try versions of the scan and of the weights, and fuse their masks by quality.
# Override any setting on the command line, as in `--profile paper`.
dataset_dir: null         # one scan, a folder of scans, or a datalist
output_dir: null
checkpoint: null          # an nnU-Net model folder or a model.pt; null is the shipped prostate model
folds: null               # for an nnU-Net: as in 0,1 or all; null is every numbered fold
mirroring: null           # for an nnU-Net: false predicts without flips; null is as it was trained
orientation: null         # for an nnU-Net: the axis codes of its training files, such as LPS
source_bundle: null       # instead of checkpoint: a third party's bundle, which is code and must be trusted
source_overrides: null    # for a source_bundle: changes to its config, by id
label_codes: null         # for a source_bundle: its classes' codes in your label files
profile: fast             # or paper: plain float32
tags: estimated           # this method uses no tags
priors: null              # a file from `tta-bundles priors`; null takes the model's
steps: null               # of each fit of the weights; null is 24, and 0 is none
labels_dir: null          # ground truth, for metrics.csv
output_format: same       # or dicom_seg: also a DICOM-SEG for each DICOM scan
save_probabilities: false
html: true                # index.html, which shows slices of the scans
overwrite: false
seed: 0
device: auto
bundle_root: .

inferer:
  _target_: common.AutoInferer
  profile: "@profile"
  priors: "@priors"
  steps: "@steps"
  seed: "@seed"
  stages:                 # each change is tried on the best version of the scan so far
    - [{statistics: 0}, {statistics: 0.5}, {statistics: 1}]
    - [{shading: true}, {clone: true}]
    - [{curve: brighter}, {curve: darker}, {curve: equalized}, {curve: inverted}]
    - [{zoom: 0.8}, {zoom: 1.2}, {degrees: 30}, {degrees: -30}]
  tuning: {_target_: common.Tuning}
  weights:                # ttas_rc, for classes whose usual area is known
    _target_: common.AdaptationInferer
    steps: 24
    seed: "@seed"
    terms:
      - {_target_: common.WeightedEntropy}
      - {_target_: common.RatioKL}
      - {_target_: common.MomentPenalty, moment: centroid, weight: 0.0001, tolerance: 0.0}
    handlers:
      - {_target_: common.MomentEstimator, moment: centroid}
      - {_target_: common.LearningRateSchedule}
      - {_target_: common.Trace}
      - {_target_: common.StepProgress}

# From here on, every bundle is the same.
displayable_configs: {profile: "@profile", steps: "", tags: estimated}  # MONAI Label's per-request options
network_def:
  _target_: common.load_network
  checkpoint: "@checkpoint"
  folds: "@folds"
  mirroring: "@mirroring"
  orientation: "@orientation"
  source_bundle: "@source_bundle"
  source_overrides: "@source_overrides"
  label_codes: "@label_codes"
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: common.LoadScand, keys: image}
    - {_target_: common.SplitFramesd, keys: image, card: $@network_def.card}
    - {_target_: common.ToModelGridd, keys: image, card: $@network_def.card}
    - {_target_: common.AttachOptionsd, keys: image, card: $@network_def.card}
postprocessing:
  _target_: Compose
  transforms:
    - {_target_: common.ToMaskd, keys: pred, card: $@network_def.card}
subjects:
  _target_: common.list_subjects
  dataset_dir: "@dataset_dir"
  output_dir: "@output_dir"
  labels_dir: "@labels_dir"
  tags: "@tags"
  card: $@network_def.card
results:
  _target_: common.ResultWriter
  output_dir: "@output_dir"
  subjects: "@subjects"
  model: "@network_def"
  inferer: "@inferer"
  output_format: "@output_format"
  save_probabilities: "@save_probabilities"
  html: "@html"
  overwrite: "@overwrite"
handlers: ["@results"]
dataset: {_target_: common.CohortDataset, data: $@results.to_do(), transform: "@preprocessing"}
evaluator:
  _target_: common.CohortEvaluator
  device: "@device"
  val_data_loader: {_target_: ThreadDataLoader, dataset: "@dataset", collate_fn: $list}
  network: "@network_def"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
  log_dir: "@output_dir"
run:
  - {_target_: common.launch, workflow: evaluator}
