# Temporal Ensembling on CIFAR-100 with 10,000 random labels.
model:
  class_path: TemporalEnsembling
  init_args:
    network: {class_path: CNN13, init_args: {classes: 100}}
    weight: 100
    strong_views: false
    noise: 0.15
    ramp_up: 0.2667
    beta1_ramp_down: 0.1667
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 0.003}}
    schedule: {class_path: al_lightning.ops.ramps.Ramps}
data:
  class_path: CIFAR100DataModule
  init_args:
    # The paper draws batches of 100 from all images; these are its expected shares.
    batch_size: 20
    unlabeled_batch_size: 80
    eval_batch_size: 500
    steps_per_epoch: 500
    whiten: true
    views: {class_path: ImageViews, init_args: {shift: 2, shared_flip: true}}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: Random
        budgets: [10000]
        epochs_per_cycle: 300
