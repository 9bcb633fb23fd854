# Adapt a model to a site. Override any setting on the command line, as in `--rounds 1`.
dataset_dir: null         # a folder of scans, one with images/ and any number of labels/, or a datalist
labels_dir: null          # more labels: a folder of them, or an output folder in which you corrected masks
output_dir: null          # gets the model in the form that it came in; after a kill, the same command resumes
checkpoint: null          # an nnU-Net model folder or a model.pt; null is the shipped prostate model
folds: null               # for an nnU-Net: as in 0,1 or all; null is every numbered fold
mirroring: null           # for an nnU-Net: false works without flips; null is as it was trained
orientation: null         # for an nnU-Net: the axis codes of its training files, such as LPS
source_bundle: null       # instead of checkpoint: a third party's bundle, which is code and must be trusted
source_overrides: null    # for a source_bundle: changes to its config, by id
label_codes: null         # for a source_bundle: its classes' codes in your label files
priors: null              # a file from `tta-bundles priors`; null takes the model's
rounds: 3                 # at most; they end when the scans that were kept back gain no more
epochs: null              # of each round, 50 steps for each fold; null is 8 on a CPU and 40 on a GPU, or more for many scans
batch_size: 8             # in slices
learning_rate: 0.0005
calibration: all          # of the judge
allow_empty_labels: false
overwrite: false
seed: 0
device: auto
bundle_root: .

network_def:
  _target_: common.load_network
  checkpoint: "@checkpoint"
  folds: "@folds"
  mirroring: "@mirroring"
  orientation: "@orientation"
  source_bundle: "@source_bundle"
  source_overrides: "@source_overrides"
  label_codes: "@label_codes"
subjects:
  _target_: common.site.site_subjects
  dataset_dir: "@dataset_dir"
  labels_dir: "@labels_dir"
  output_dir: "@output_dir"
  card: $@network_def.card

train:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: common.LoadScand, keys: image}
      - {_target_: common.SplitFramesd, keys: image, card: $@network_def.card}
      - {_target_: common.ToModelGridd, keys: image, card: $@network_def.card}
  dataset: {_target_: Dataset, data: "@subjects", transform: "@train#preprocessing"}
  inferer: {_target_: common.SourceInferer, priors: "@priors", calibration: "@calibration"}
  course:
    _target_: common.site.SelfTraining
    teacher: {_target_: common.make_inferer, method: auto, priors: "@priors", calibration: "@calibration", seed: "@seed"}
    later_teacher: {_target_: common.AutoInferer, stages: [], priors: "@priors", calibration: "@calibration"}
    batch_size: "@batch_size"
  handlers:
    - {_target_: CheckpointLoader, _disabled_: true}  # or MONAI Label adds one; network_def is loaded already
  trainer:
    _target_: common.site.SiteTrainer
    network: "@network_def"
    dataset: "@train#dataset"
    more: "@validate#dataset"
    course: "@train#course"
    inferer: "@train#inferer"
    output_dir: "@output_dir"
    rounds: "@rounds"
    max_epochs: "@epochs"
    learning_rate: "@learning_rate"
    allow_empty_labels: "@allow_empty_labels"
    overwrite: "@overwrite"
    seed: "@seed"
    device: "@device"

validate:
  dataset: {_target_: Dataset, data: []}  # MONAI Label puts some of its labels here

run:
  - {_target_: common.launch, workflow: "train::trainer"}
