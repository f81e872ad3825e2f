# A wider compact model whose clips span the entire video. The values are our choice, tuned on
# held-out training subjects of MSR-Action3D.
extends: [compact.yaml]
model:
  init_args:
    backbone:
      init_args:
        place_encoding: true
        radius: 0.2
        channels: 128
        heads: 4
        head_channels: 32
        mlp_channels: 256
    head:
      init_args:
        dropout: 0.2
    regularizer: null
    optimizer:
      init_args:
        weight_decay: 0.1
    label_smoothing: 0.1
data:
  init_args:
    whole_video: true
    frames: 16
    points: 384
    motion_focus: 0.7
    crop: 0.15
    time_warp: 0.4
    views: 10
    clips_per_video: 8
    batch_size: 16
    augmentation:
      stretch: 0.15
      rotation: [10, 20, 10]
      shift: 0.1
trainer:
  max_epochs: 20
  check_val_every_n_epoch: 5
