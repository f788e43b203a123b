# TOD with COD on Caltech-101, at the authors' budgets.
model:
  class_path: TOD
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 101, small_images: false, pretrained: true}}
    two_heads: true
    weight: 0.1
    strong_views: false
    ema_decay: 0.999
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.01, momentum: 0.9, weight_decay: 5.0e-4}
    decay_all: true
    schedule: {class_path: al_lightning.ops.ramps.Steps}
data:
  class_path: Caltech101DataModule
  init_args:
    batch_size: 64
    steps_per_epoch: labeled
    num_workers: 4
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: COD
        budgets: [868, 1302, 1736, 2170, 2604, 3038, 3472]
        epochs_per_cycle: 50
        candidates: 4340
