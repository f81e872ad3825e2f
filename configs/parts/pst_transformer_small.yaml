# The small PST-Transformer and its head, as in the original PST-Transformer implementation.
model:
  class_path: lightning_modules.Classification
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTTransformer
      init_args:
        temporal_stride: 2
        temporal_padding: [1, 0]
        channels: 80
        heads: 2
        head_channels: 40
        mlp_channels: 160
    head:
      class_path: motionfold.heads.ClipHead
      init_args:
        norm: layer
        hidden_channels: 160
