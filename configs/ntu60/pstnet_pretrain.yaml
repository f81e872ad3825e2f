# The paper's pre-training on NTU 60. The use of the cross-subject training split is our assumption.
extends: [pstnet.yaml, ../parts/pretraining.yaml]
model:
  init_args:
    optimizer:
      init_args:
        lr: 0.01
trainer:
  max_epochs: 10
