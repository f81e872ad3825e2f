# Baseline: only the first-order branch of F-DMT-Net.
extends: [skeletons.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.SkeletonGRU
      init_args:
        velocity: true
        readout: mean
trainer:
  max_epochs: 200
  check_val_every_n_epoch: 50
