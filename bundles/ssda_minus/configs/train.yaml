# Fine-tune on a few labelled target subjects. Override any setting on the command line, as in `--epochs 10`.
checkpoint: null          # a model with a VAE; null is the shipped prostate model
folds: null               # for an nnU-Net: as in 0,1 or all; null is every numbered fold
orientation: null         # for an nnU-Net: the axis codes of its training files, such as LPS
source_bundle: null       # instead of checkpoint: a third party's bundle, which is code and must be trusted
source_overrides: null    # for a source_bundle: changes to its config, by id
label_codes: null         # for a source_bundle: its classes' codes in your label files
dataset_dir: null         # a folder with images/ and labels/ of one or more target subjects, or a datalist
output_dir: null          # gets the model; after a kill, the same command resumes
profile: fast             # or paper: the published settings. Comments give the defaults of fast | paper
global_loss: true         # on whole clones
local_loss: true          # on clones cut down to one class's dilated mask
clone: true               # half clone, half scan | the clone alone; false fine-tunes on the scans themselves
augmentation: $@defaults.augmentation  # robust | paper: affine only
loss: $@defaults.loss       # dice_ce | cross_entropy: the global loss
epochs: null              # of 100 steps for each fold; null is 3 on a CPU and 10 on a GPU
batch_size: $@defaults.batch_size  # 8
learning_rate: $@defaults.learning_rate  # 0.0002 per subject, up to 0.001
source_weight: $@defaults.source_weight  # 1 / (subjects + 1) | 0: the source's share in the final weights
validation_fraction: 0    # labelled target subjects are too few to hold any out
val_interval: 4
allow_empty_labels: false
overwrite: false
seed: 0
device: auto
bundle_root: .

defaults: {_target_: common.training.training_profile, stage: finetuned, profile: "@profile"}
folder: {_target_: common.training.check_output, output_dir: "@output_dir", overwrite: "@overwrite"}
source:
  _target_: common.load_network
  checkpoint: "@checkpoint"
  folds: "@folds"
  orientation: "@orientation"
  source_bundle: "@source_bundle"
  source_overrides: "@source_overrides"
  label_codes: "@label_codes"
split:
  _target_: common.training.split_subjects
  _requires_: "@folder"
  dataset_dir: "@dataset_dir"
  validation_fraction: "@validation_fraction"
  allow_empty_labels: "@allow_empty_labels"
  seed: "@seed"
  card: $@source.card
network_def:
  _target_: common.training.add_finetuned
  model: "@source"
  clone: "@clone"
  profile: "@profile"
network: {_target_: common.training.place, network: "@network_def", device: "@device"}
torch_device: {_target_: common.settings.as_device, device: "@device"}

train:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: common.LoadScand, keys: image}
      - {_target_: common.ToModelGridd, keys: image, label_key: label, card: $@network.card}
      - {_target_: common.training.CloneSlicesd, keys: image, network: "@network", profile: "@profile", seed: "@seed"}
  dataset: {_target_: Dataset, data: $@split.training, transform: "@train#preprocessing"}
  dataloader:
    _target_: common.training.WindowBatches
    dataset: "@train#dataset"
    card: $@network.card
    augmentation: "@augmentation"
    stage: finetuned
    batch_size: "@batch_size"
    device: "@device"
  inferer:
    _target_: common.training.LocalGlobalInferer
    global_loss: "@global_loss"
    local_loss: "@local_loss"
    profile: "@defaults"
  rate: {_target_: common.training.finetuning_rate, learning_rate: "@learning_rate", subjects: "@train#dataset#data"}
  handlers:
    - {_target_: CheckpointLoader, _disabled_: true}  # or MONAI Label adds one; network_def is loaded already
    - {_target_: common.training.RateSchedule, profile: "@defaults"}
    - {_target_: common.training.BlendWithSource, weight: "@source_weight", subjects: "@train#dataset#data"}
    - {_target_: common.training.Validation, validator: "@validate#evaluator", interval: "@val_interval"}
    - _target_: common.training.ModelWriter
      folder: "@folder"
      in_place: true
      stage: finetuned
      subjects: "@train#dataset#data"
      settings:
        profile: "@profile"
        global_loss: "@global_loss"
        local_loss: "@local_loss"
        augmentation: "@augmentation"
        loss: "@loss"
        batch_size: "@batch_size"
        source_weight: "@source_weight"
        learning_rate: "@train#rate"
      seed: "@seed"
      overwrite: "@overwrite"
    - {_target_: common.training.TrainingProgress}
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: {_target_: common.training.count_epochs, epochs: "@epochs", device: "@device", on_cpu: 3, on_gpu: 10}
    epoch_length: {_target_: common.training.steps_for_each_fold, model: "@network", steps: 100}
    loss_function: {_target_: common.training.LocalGlobalLoss, loss: "@loss", classes: $@network.card, gamma: 0.5, delta: 0.5}
    prepare_batch: {_target_: PrepareBatchExtraInput, extra_keys: label}
    network: "@network"
    optimizer: {_target_: common.training.make_optimizer, network: "@network", learning_rate: "@train#rate", profile: "@defaults"}
    train_data_loader: "@train#dataloader"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
    optim_set_to_none: true
    decollate: false

validate:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: common.LoadScand, keys: image}
      - {_target_: common.ToModelGridd, keys: image, label_key: label, card: $@network.card}
      - {_target_: common.AttachOptionsd, keys: image, card: $@network.card}
  dataset: {_target_: CacheDataset, data: $@split.validation, transform: "@validate#preprocessing", progress: false}
  dataloader: {_target_: DataLoader, dataset: "@validate#dataset"}
  inferer: {_target_: common.CloneInferer, finetuned: true, profile: "@profile"}
  key_metric: {validation_dice: {_target_: common.training.validation_dice, classes: $@network.card}}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@torch_device"
    val_data_loader: "@validate#dataloader"
    network: "@network"
    inferer: "@validate#inferer"
    key_val_metric: "@validate#key_metric"
    decollate: false

run:
  - {_target_: common.launch, workflow: "train::trainer"}
