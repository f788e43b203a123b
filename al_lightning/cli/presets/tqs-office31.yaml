# TQS on Office-31, from Amazon to Webcam: five rounds of 1% of the target.
model:
  class_path: TQS
  init_args:
    network:
      class_path: al_lightning.ops.encoders.TimmEncoder
      init_args: {name: resnet50.tv_in1k}
    num_classes: 31
    encoder_rate: 0.1
    optimizer: {class_path: torch.optim.Adadelta, init_args: {lr: 0.1}}
    schedule: {class_path: al_lightning.ops.ramps.Steps, init_args: {drops: []}}
data:
  class_path: DomainShiftDataModule
  init_args:
    source: data/office31/amazon
    target: data/office31/webcam
    batch_size: 32
    # The encoder normalises by itself.
    views: {class_path: ImageViews, init_args: {mean: 0, std: 1, shift: 16, flip: false}}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: TransferableQuery
        budgets: [0, 8, 16, 24, 32, 40]
        epochs_per_cycle: 8
