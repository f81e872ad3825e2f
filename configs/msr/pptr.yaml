# The paper specifies no layer sizes or learning rate for PPTr; PST-Transformer's values are our
# choice.
extends: [../parts/msr.yaml, ../parts/sgd.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PPTr
    optimizer:
      init_args:
        lr: 0.03
trainer:
  max_epochs: 45
