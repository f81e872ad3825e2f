# Converts a config to pre-training with only the MotionPDE loss. The channel count is that of the
# original implementation.
model:
  class_path: lightning_modules.Pretraining
  init_args:
    regularizer:
      class_path: motionfold.MotionPDE
      init_args:
        hidden_channels: 1024
