# PointLSTM on MSR, which no paper reports. The point count and optimizer are those for SHREC.
extends: [../parts/msr.yaml]
model:
  class_path: lightning_modules.Classification
  init_args:
    backbone:
      class_path: motionfold.backbones.PointLSTM
    optimizer:
      class_path: torch.optim.Adam
      init_args:
        lr: 0.001
        weight_decay: 0.0001
data:
  init_args:
    points: 128
trainer:
  max_epochs: 45
  gradient_clip_val: 1.0
