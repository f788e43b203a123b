# USL-T on CIFAR-10. Its 40 picks are the second request in uslt.sqlite.
model:
  class_path: USLT
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 0, checkpoint: simclr.ckpt}}
    clusters: 40
    encoder_rate: 1
    optimizer: {class_path: torch.optim.Adam, init_args: {lr: 1.0e-4, weight_decay: 1.0e-4}}
    decay_all: true
    schedule: {class_path: al_lightning.ops.ramps.Steps, init_args: {drops: []}}
data:
  class_path: CIFAR10DataModule
  init_args:
    views:
      class_path: ImageViews
      init_args: {mean: [0.491, 0.482, 0.447], std: [0.247, 0.243, 0.262], shift: 0, operations: 4}
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: ClusterConfidence
        budgets: [0, 40]
        epochs_per_cycle: 200
        ledger: uslt.sqlite
