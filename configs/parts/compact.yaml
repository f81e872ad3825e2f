# A PST-Transformer with MotionPDE that trains on a CPU in minutes. Every value is our choice.
extends: [pst_transformer_small.yaml, motionpde.yaml]
model:
  init_args:
    backbone:
      init_args:
        neighbours: 16
        spatial_stride: 16
        temporal_stride: 1
        temporal_padding: [1, 1]
        depth: 3
    head:
      init_args:
        hidden_channels: null
    optimizer:
      class_path: torch.optim.AdamW
      init_args:
        lr: 0.003
        weight_decay: 0.01
    schedule:
      warmup: 0.2
      decay: cosine
trainer:
  gradient_clip_val: 1.0
