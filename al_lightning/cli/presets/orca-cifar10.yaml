# ORCA on CIFAR-10. Classes 0 to 4 are seen: pass half of their images' positions as --data.labeled.
model:
  class_path: ORCA
  init_args:
    network: {class_path: ResNet18, init_args: {classes: 0, checkpoint: simclr.ckpt}}
    seen_classes: 5
    total_classes: 10
    trainable: [layer4]
    clustered_start: false
    prior: uniform
    pair_weight: 1
    prior_weight: 1
    dropout: 0
    scale: 10
    encoder_rate: 1
    optimizer:
      class_path: torch.optim.SGD
      init_args: {lr: 0.1, momentum: 0.9, weight_decay: 5.0e-4}
    decay_all: true
    schedule: {class_path: al_lightning.ops.ramps.Steps, init_args: {drops: [0.7, 0.9]}}
data:
  class_path: CIFAR10DataModule
  init_args:
    batch_size: 128
    unlabeled_batch_size: 384
    steps_per_epoch: labeled
    labeled: []
trainer:
  max_epochs: -1
  callbacks:
    - class_path: Acquisition
      init_args:
        selector: TypicalOfGroups
        budgets: [12500]
        epochs_per_cycle: 200
