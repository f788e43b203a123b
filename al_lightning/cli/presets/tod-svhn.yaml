# TOD with COD on SVHN, from 10% to 40% of the labels. The authors' code flips digits too.
model:
  class_path: TOD
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 10}}
    two_heads: true
    weight: 0.005
    strong_views: false
    ema_decay: 0.999
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.1, momentum: 0.9, weight_decay: 5.0e-4}
    decay_all: true
    schedule: {class_path: al_lightning.ops.ramps.Steps}
data:
  class_path: SVHNDataModule
  init_args:
    batch_size: 128
    steps_per_epoch: labeled
    views:
      class_path: ImageViews
      init_args: {mean: [0.438, 0.444, 0.473], std: [0.198, 0.201, 0.197], reflect: false}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: COD
        budgets: [7324, 10986, 14648, 18310, 21972, 25634, 29296]
        epochs_per_cycle: 200
        candidates: 29302
