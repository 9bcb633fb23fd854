# Add a VAE to a source model. Override any setting on the command line, as in `--epochs 50`.
checkpoint: null          # an nnU-Net model folder or a model.pt; null is the shipped prostate model
folds: null               # for an nnU-Net: as in 0,1 or all; null is every numbered fold
orientation: null         # for an nnU-Net: the axis codes of its training files, such as LPS
source_bundle: null       # instead of checkpoint: a third party's bundle, which is code and must be trusted
source_overrides: null    # for a source_bundle: changes to its config, by id
label_codes: null         # for a source_bundle: its classes' codes in your label files
dataset_dir: null         # the images and labels that it was trained on
output_dir: null          # gets the model with its VAE; after a kill, the same command resumes
profile: fast             # or paper: the published settings. Comments give the defaults of fast | paper
edges: true               # false leaves the edges out of the decoder (the paper's ablation)
disguise: $@defaults.disguise  # true | false: the code and the edges come from a copy with another look
kl_weight: $@defaults.kl_weight  # 0.2 | 1
segmentation_weight: $@defaults.segmentation_weight  # 1 | 0: of the frozen segmenter's loss on the clone
perceptual_weight: $@defaults.perceptual_weight  # 1 | 0: of the distance of its features on the clone from those on the slice
epochs: null              # of 100 steps each; null is 40 on a CPU and 200 on a GPU
batch_size: $@defaults.batch_size  # 8
learning_rate: $@defaults.learning_rate  # 0.003 | 0.0001
validation_fraction: 0.1
val_interval: 4
allow_empty_labels: false
overwrite: false
seed: 0
device: auto
bundle_root: .

defaults: {_target_: common.training.training_profile, stage: vae, profile: "@profile"}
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
  _target_: common.training.add_vae
  model: "@source"
  subjects: $@split.training
  edges: "@edges"
  profile: "@defaults"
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
    augmentation: paper
    stage: vae
    batch_size: "@batch_size"
    device: "@device"
  inferer:
    _target_: common.training.ReconstructionInferer
    disguise: "@disguise"
    across: $@train#dataloader.across
    profile: "@defaults"
  handlers:
    - {_target_: common.training.RateSchedule, profile: "@defaults"}
    - {_target_: common.training.Validation, validator: "@validate#evaluator", interval: "@val_interval"}
    - _target_: common.training.ModelWriter
      folder: "@folder"
      stage: vae
      subjects: "@train#dataset#data"
      settings:
        profile: "@profile"
        disguise: "@disguise"
        kl_weight: "@kl_weight"
        segmentation_weight: "@segmentation_weight"
        perceptual_weight: "@perceptual_weight"
        batch_size: "@batch_size"
        learning_rate: "@learning_rate"
      seed: "@seed"
      overwrite: "@overwrite"
    - {_target_: common.training.TrainingProgress}
  trainer:
    _target_: SupervisedTrainer
    device: "@torch_device"
    max_epochs: {_target_: common.training.count_epochs, epochs: "@epochs", device: "@device", on_cpu: 40, on_gpu: 200}
    epoch_length: 100
    loss_function:
      _target_: common.training.VAELoss
      kl_weight: "@kl_weight"
      segmentation_weight: "@segmentation_weight"
      perceptual_weight: "@perceptual_weight"
      classes: $@network.card
    network: "@network"
    optimizer: {_target_: common.training.make_optimizer, network: "@network", learning_rate: "@learning_rate", profile: "@defaults"}
    train_data_loader: "@train#dataloader"
    prepare_batch: {_target_: PrepareBatchExtraInput, extra_keys: label}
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
  inferer: {_target_: common.CloneInferer, profile: "@profile"}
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
