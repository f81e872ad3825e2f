# F-DMT-Net: each branch trains with the other frozen, then both train at a lower learning rate.
# The stage lengths and that learning rate are our choice.
extends: [skeletons.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.FDMTNet
      init_args:
        spd:
          class_path: motionfold.backbones.DMTNet
          init_args:
            velocity: true
        gru:
          class_path: motionfold.backbones.SkeletonGRU
          init_args:
            velocity: true
            readout: mean
    optimizer:
      init_args:
        weight_decay: 0.01
    schedule:
      stages:
        - {length: 30, frozen: [backbone.spd]}
        - {length: 35, frozen: [backbone.gru]}
        - {length: 15, rate: 0.5}
trainer:
  max_epochs: 80
