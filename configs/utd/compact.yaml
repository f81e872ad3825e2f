# Sized for a laptop CPU: the model and training hyperparameters of msr/compact.yaml.
extends: [../parts/utd.yaml, ../parts/compact.yaml]
data:
  init_args:
    frames: 12
    frame_stride: 4  # UTD-MHAD videos are twice as long as MSR videos.
    clip_step: 2
    points: 512
    batch_size: 16
    augmentation:
      rotation: [5, 15, 5]
trainer:
  max_epochs: 6
