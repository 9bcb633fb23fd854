# Train a source model. Override any setting on the command line, as in `--epochs 50`.
dataset_dir: null         # a folder with images/ and labels/, or a datalist with a fixed split
output_dir: null          # gets model.pt; after a kill, the same command resumes
profile: fast             # or paper: the published settings. Comments give the defaults of fast | paper
augmentation: $@defaults.augmentation  # robust | paper: affine only, and one slice at a time
spatial_dims: 2           # or 3, for a 3D network
network_name: null        # CompactUNet, or UNet for paper and 3D; or BasicUNet, DynUNet, SegResNet, AttentionUnet
network_args: null        # MONAI's arguments for it, on top of our defaults
loss: $@defaults.loss       # dice_ce | cross_entropy; or dice_focal, or a component with a _target_
epochs: $@defaults.passes   # 40 of 100 steps on a CPU (24 with paper's augmentation), 200 on a GPU | 150 passes
batch_size: $@defaults.batch_size  # 16 | 22
learning_rate: $@defaults.learning_rate  # 0.003 | 0.0005
max_grid: 128             # most pixels across the typical field of view
plane: axial              # how to slice near-isotropic scans; others are sliced as acquired
validation_fraction: 0.1
val_interval: 4
allow_empty_labels: false
overwrite: false
seed: 0
device: auto
bundle_root: .

defaults: {_target_: common.training.training_profile, stage: source, profile: "@profile"}
folder: {_target_: common.training.check_output, output_dir: "@output_dir", overwrite: "@overwrite"}
split:
  _target_: common.training.split_subjects
  _requires_: "@folder"
  dataset_dir: "@dataset_dir"
  validation_fraction: "@validation_fraction"
  allow_empty_labels: "@allow_empty_labels"
  seed: "@seed"
network_def:
  _target_: common.training.plan_model
  split: "@split"
  augmentation: "@augmentation"
  network: "@network_name"
  network_args: "@network_args"
  spatial_dims: "@spatial_dims"
  max_grid: "@max_grid"
  plane: "@plane"
  shading: $@defaults.shading
  seed: "@seed"
network: {_target_: common.training.place, network: "@network_def", device: "@device"}
torch_device: {_target_: common.settings.as_device, device: "@device"}

train:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: common.LoadScand, keys: image}
      - {_target_: common.ToModelGridd, keys: image, label_key: label, card: $@network.card}
  dataset: {_target_: Dataset, data: $@split.training, transform: "@train#preprocessing"}
  dataloader:
    _target_: common.training.WindowBatches
    dataset: "@train#dataset"
    card: $@network.card
    augmentation: "@augmentation"
    batch_size: "@batch_size"
    device: "@device"
  inferer: {_target_: common.training.TunedInferer, profile: "@defaults"}
  handlers:
    - {_target_: common.training.RateSchedule, profile: "@defaults"}
    - {_target_: common.training.Validation, validator: "@validate#evaluator", interval: "@val_interval"}
    - _target_: common.training.ModelWriter
      folder: "@folder"
      stage: source
      subjects: "@train#dataset#data"
      settings:
        profile: "@profile"
        augmentation: "@augmentation"
        loss: "@loss"
        batch_size: "@batch_size"
        learning_rate: "@learning_rate"
      seed: "@seed"
      overwrite: "@overwrite"
    - {_target_: common.training.TrainingProgress}
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: {_target_: common.training.count_epochs, epochs: "@epochs", device: "@device", on_cpu: "@augmentation", on_gpu: 200}
    epoch_length: $@defaults.epoch_length(@train#dataloader)
    loss_function: {_target_: common.training.LabelLoss, loss: "@loss", classes: $@network.card}
    network: "@network"
    optimizer: {_target_: common.training.make_optimizer, network: "@network", learning_rate: "@learning_rate", profile: "@defaults"}
    train_data_loader: "@train#dataloader"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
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
  inferer: {_target_: common.SourceInferer}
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
