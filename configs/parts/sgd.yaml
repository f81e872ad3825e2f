# The optimizer and schedule of the MotionPDE paper. The extending config sets the learning rate and
# the epoch count.
model:
  class_path: lightning_modules.Classification
  init_args:
    optimizer:
      class_path: torch.optim.SGD
      init_args:
        momentum: 0.9
        weight_decay: 0.0001
    schedule:
      warmup: 0.1
      decay: linear
trainer:
  gradient_clip_val: 1.0  # Not in the paper, but in the original implementation.
