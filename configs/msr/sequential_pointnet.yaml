# The paper specifies no learning rate for this backbone; PSTNet's end-to-end value is our choice.
extends: [../parts/msr.yaml, ../parts/sgd.yaml, ../parts/sequential_pointnet.yaml]
model:
  init_args:
    optimizer:
      init_args:
        lr: 0.05
trainer:
  max_epochs: 45
