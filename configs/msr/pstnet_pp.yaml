# The original PSTNet++ model for MSR: its radius of 0.5 assumes coordinates divided by 300.
# The paper specifies no learning rate for this backbone; PSTNet's end-to-end value is our choice.
extends: [../parts/msr.yaml, ../parts/sgd.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTNetPP
    head:
      class_path: motionfold.heads.ClipHead
      init_args:
        pooling: mean_max
    optimizer:
      init_args:
        lr: 0.05
data:
  init_args:
    normalization: fixed
    unit: 300
trainer:
  max_epochs: 45
