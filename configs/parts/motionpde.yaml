# Adds MotionPDE, with the paper's hyperparameters, to any config.
model:
  init_args:
    regularizer:
      class_path: motionfold.MotionPDE
