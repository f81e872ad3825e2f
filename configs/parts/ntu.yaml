# NTU RGB+D depth videos and training hyperparameters, as in the MotionPDE paper.
extends: [sgd.yaml]
data:
  class_path: datamodules.NTUDepth
  init_args:
    frames: 24
    frame_stride: 2
    points: 2048
    batch_size: 32
    augmentation:
      stretch: 0.1
model:
  init_args:
    optimizer:
      init_args:
        lr: 0.05
trainer:
  max_epochs: 20
