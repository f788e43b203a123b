# TOD with COD on CIFAR-100, from 10% to 40% of the labels, as in the authors' code.
model:
  class_path: TOD
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 100}}
    two_heads: true
    weight: 0.05
    strong_views: false
    ema_decay: 0.999
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.1, momentum: 0.9, weight_decay: 5.0e-4}
    decay_all: true
    schedule: {class_path: al_lightning.ops.ramps.Steps}
data:
  class_path: CIFAR100DataModule
  init_args:
    batch_size: 128
    steps_per_epoch: labeled
    views:
      class_path: ImageViews
      init_args: {mean: [0.507, 0.487, 0.441], std: [0.267, 0.256, 0.276], reflect: false}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: COD
        budgets: [5000, 7500, 10000, 12500, 15000, 17500, 20000]
        epochs_per_cycle: 200
        candidates: 25000
