# The paper's pre-training on MSR. The radius is that of the original implementation.
extends: [pretraining.yaml]
model:
  init_args:
    backbone:
      init_args:
        radius: 0.1
    optimizer:
      init_args:
        lr: 0.03
trainer:
  max_epochs: 45
