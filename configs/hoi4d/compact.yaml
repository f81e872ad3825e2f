# Sized for a laptop CPU. Every value is our choice.
extends: [../parts/hoi4d.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTTransformer
      init_args:
        radius: 0.4
        neighbours: 16
        spatial_stride: 32
        temporal_kernel: 5
        temporal_padding: [2, 2]
        channels: 64
        depth: 2
        heads: 2
        head_channels: 32
        mlp_channels: 128
    head:
      class_path: motionfold.heads.FrameHead
      init_args:
        norm: layer
    optimizer:
      class_path: torch.optim.AdamW
      init_args:
        lr: 0.003
        weight_decay: 0.0001
data:
  init_args:
    points: 256
    batch_size: 2
    held_out: 0.2
