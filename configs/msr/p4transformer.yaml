# The paper specifies no layer sizes or learning rate for P4Transformer; PST-Transformer's values
# are our choice.
extends: [../parts/msr.yaml, ../parts/sgd.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.P4Transformer
    optimizer:
      init_args:
        lr: 0.03
trainer:
  max_epochs: 45
