# SimCLR on CIFAR-10, with SCAN's recipe. It leaves simclr.ckpt for the ORCA and USL-T presets.
model:
  class_path: SimCLR
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 0}}
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.4, momentum: 0.9, weight_decay: 1.0e-4}
data:
  class_path: CIFAR10DataModule
  init_args:
    unlabeled_batch_size: 512
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: Random
        budgets: [0]
        epochs_per_cycle: 500
        ledger: simclr
