# Add a denoising autoencoder to a source model. Override any setting on the command line, as in `--epochs 50`.
checkpoint: null          # an nnU-Net model folder or a model.pt; null is the shipped prostate model
folds: null               # for an nnU-Net: as in 0,1 or all; null is every numbered fold
orientation: null         # for an nnU-Net: the axis codes of its training files, such as LPS
source_bundle: null       # instead of checkpoint: a third party's bundle, which is code and must be trusted
source_overrides: null    # for a source_bundle: changes to its config, by id
label_codes: null         # for a source_bundle: its classes' codes in your label files
dataset_dir: null         # labelled scans of its task, from any site; only the labels are learnt
output_dir: null          # gets the model with its denoiser; after a kill, the same command resumes
epochs: null              # of 100 steps each; null is 15 on a CPU and 60 on a GPU
batch_size: 2             # in label volumes
learning_rate: 0.005
allow_empty_labels: false
overwrite: false
seed: 0
device: auto
bundle_root: .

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
  validation_fraction: 0
  allow_empty_labels: "@allow_empty_labels"
  seed: "@seed"
  card: $@source.card
network_def: {_target_: common.training.add_denoiser, model: "@source", dataset: "@train#dataset", seed: "@seed"}
network: {_target_: common.training.place, network: "@network_def", device: "@device"}
torch_device: {_target_: common.settings.as_device, device: "@device"}

train:
  preprocessing:
    _target_: Compose
    transforms:
      - {_target_: common.LoadScand, keys: image}
      - {_target_: common.ToModelGridd, keys: image, label_key: label, card: $@source.card}
  dataset: {_target_: Dataset, data: $@split.training, transform: "@train#preprocessing"}
  dataloader: {_target_: common.training.SpoiltMasks, dataset: "@train#dataset", network: "@network", batch_size: "@batch_size"}
  inferer: {_target_: common.training.DenoisingInferer, classes: $@network.card}
  handlers:
    - {_target_: common.training.RateSchedule}
    - _target_: common.training.ModelWriter
      folder: "@folder"
      stage: denoiser
      subjects: "@train#dataset#data"
      settings: {batch_size: "@batch_size", learning_rate: "@learning_rate"}
      seed: "@seed"
      overwrite: "@overwrite"
    - {_target_: common.training.TrainingProgress}
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: {_target_: common.training.count_epochs, epochs: "@epochs", device: "@device", on_cpu: 15, on_gpu: 60}
    epoch_length: 100
    loss_function: {_target_: common.training.DenoisingLoss, classes: $@network.card}
    network: "@network"
    optimizer: {_target_: common.training.make_optimizer, network: "@network", learning_rate: "@learning_rate"}
    train_data_loader: "@train#dataloader"
    inferer: "@train#inferer"
    train_handlers: "@train#handlers"
    decollate: false

run:
  - {_target_: common.launch, workflow: "train::trainer"}
