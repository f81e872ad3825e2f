# HOI4D, loaded as in the benchmark's code, with the training hyperparameters of the MotionPDE
# paper. Clips are not normalized, so radii are in the units of the files.
extends: [sgd.yaml]
data:
  class_path: datamodules.HOI4D
  init_args:
    batch_size: 16
    augmentation:
      scale: 0.2  # Flip and jitter have no effect in the benchmark's original code.
model:
  class_path: lightning_modules.Segmentation
  init_args:
    optimizer:
      init_args:
        lr: 0.05
trainer:
  max_epochs: 20
