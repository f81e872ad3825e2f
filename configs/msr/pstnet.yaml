# PSTNet without MotionPDE: the baseline of the MotionPDE paper.
extends: [../parts/msr.yaml, ../parts/sgd.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTNet
    optimizer:
      init_args:
        lr: 0.01
trainer:
  max_epochs: 35
