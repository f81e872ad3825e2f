# The compact model on synthetic depth videos. Requires no download, account or GPU.
extends: [parts/compact.yaml]
data:
  class_path: datamodules.Demo
  init_args:
    frames: 8
    frame_stride: 2
    clip_step: 1
    points: 256
    batch_size: 16
    augmentation:
      stretch: 0.1
trainer:
  max_epochs: 10
