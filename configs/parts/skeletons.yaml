# Training hyperparameters for all skeleton models. The values are our choice; docs/skeletons.md
# gives the reasons. Apply after a config that selects the dataset.
model:
  class_path: lightning_modules.Classification
  init_args:
    head:
      class_path: motionfold.heads.ClipHead
      init_args:
        norm: batch
        hidden_channels: 128
        activation: relu
    optimizer:
      class_path: torch.optim.Adam
      init_args:
        lr: 0.003
    schedule:
      warmup: 0.05
      decay: cosine
    label_smoothing: 0.1
data:
  init_args:
    batch_size: 16
    views: 5
    crop: 0.15
    augmentation:
      scale: 0.05
      rotation: [15, 15, 15]
trainer:
  max_epochs: 60
  gradient_clip_val: 1.0
  check_val_every_n_epoch: 10
