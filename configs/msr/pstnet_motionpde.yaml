# PSTNet with MotionPDE, end to end, with the paper's learning rate and epoch count.
extends: [pstnet.yaml, ../parts/motionpde.yaml]
model:
  init_args:
    optimizer:
      init_args:
        lr: 0.05
trainer:
  max_epochs: 45
