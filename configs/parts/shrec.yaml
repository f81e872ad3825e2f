# SHREC 2017, loaded as in PointLSTM, with the training hyperparameters of the MotionPDE paper. The
# paper specifies no learning rate schedule for SHREC; that of its other experiments is our choice.
data:
  class_path: datamodules.SHREC2017
  init_args:
    frames: 32
    points: 128
    whole_video: true
    normalization: image
    point_dropout: 0.2
    batch_size: 32
    augmentation:
      scale: 0.1
      tilt: 3.44  # 0.06 radians.
model:
  class_path: lightning_modules.Classification
  init_args:
    optimizer:
      class_path: torch.optim.Adam
      init_args:
        weight_decay: 0.0001
trainer:
  max_epochs: 200
  gradient_clip_val: 1.0
