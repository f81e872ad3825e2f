# Sized for a laptop CPU. Every value is our choice, tuned on held-out training subjects.
extends: [../parts/msr.yaml, ../parts/compact.yaml]
data:
  init_args:
    frames: 12
    frame_stride: 2
    points: 512
    batch_size: 16
    augmentation:
      rotation: [5, 15, 5]
trainer:
  max_epochs: 6
