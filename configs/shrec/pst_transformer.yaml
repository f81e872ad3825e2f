# The small PST-Transformer. The paper specifies no radius or neighbor count for SHREC; MSR's values
# are our choice.
extends: [../parts/shrec.yaml, ../parts/pst_transformer_small.yaml]
model:
  init_args:
    backbone:
      init_args:
        spatial_stride: 2
    optimizer:
      init_args:
        lr: 0.01
