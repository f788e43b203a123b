# TOD with COD on Cityscapes, from 10% to 40% of the images. DRN-D-22 starts from random weights.
model:
  class_path: TOD
  init_args:
    network: {class_path: DRN22, init_args: {classes: 19}}
    weight: 0.05
    strong_views: false
    ema_decay: 0.999
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 5.0e-4}}
    schedule: {class_path: al_lightning.ops.ramps.Steps, init_args: {drops: []}}
data:
  class_path: CityscapesDataModule
  init_args:
    root: data/cityscapes
    batch_size: 4
    steps_per_epoch: labeled
    num_workers: 4
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: COD
        budgets: [298, 446, 595, 744, 893, 1041, 1190]
        epochs_per_cycle: 40
