# FreeMatch on CIFAR-10 with 40 random labels, for 2^20 steps.
model:
  class_path: FreeMatch
  init_args:
    network: {class_path: WideResNet28, init_args: {classes: 10, momentum: 0.001}}
    ema_decay: 0.999
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.03, momentum: 0.9, nesterov: true, weight_decay: 5.0e-4}
    schedule: {class_path: al_lightning.ops.ramps.Cosine, init_args: {warm_up: 0, sweep: 0.875}}
data:
  class_path: CIFAR10DataModule
  init_args:
    batch_size: 64
    unlabeled_batch_size: 448
    eval_batch_size: 500
    steps_per_epoch: 1024
    views:
      class_path: ImageViews
      init_args: {mean: [0.491, 0.482, 0.447], std: [0.247, 0.243, 0.262], operations: 3}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: Random
        budgets: [40]
        epochs_per_cycle: 1024
