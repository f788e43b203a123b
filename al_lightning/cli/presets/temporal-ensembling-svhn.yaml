# Temporal Ensembling on SVHN with 1,000 random labels.
model:
  class_path: TemporalEnsembling
  init_args:
    network: {class_path: CNN13, init_args: {classes: 10}}
    weight: 30
    strong_views: false
    noise: 0.15
    ramp_up: 0.2667
    beta1_ramp_down: 0.1667
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 0.001}}
    schedule: {class_path: al_lightning.ops.ramps.Ramps}
data:
  class_path: SVHNDataModule
  init_args:
    # The paper draws batches of 100 from all images; these are its expected shares.
    batch_size: 1
    unlabeled_batch_size: 99
    eval_batch_size: 500
    steps_per_epoch: 733
    views: {class_path: ImageViews, init_args: {mean: 0.45, std: 0.2, shift: 2, flip: false}}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: Random
        budgets: [1000]
        epochs_per_cycle: 300
