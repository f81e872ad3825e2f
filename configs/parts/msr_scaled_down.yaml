# Short, sparse clips and few epochs, for the reduced-width backbones of docs/results.md.
model:
  init_args:
    optimizer:
      class_path: torch.optim.AdamW
      init_args:
        lr: 0.003
        weight_decay: 0.0001
data:
  init_args:
    frames: 8
    frame_stride: 3
    points: 256
    batch_size: 16
    monitor_clips: 0
trainer:
  max_epochs: 3
