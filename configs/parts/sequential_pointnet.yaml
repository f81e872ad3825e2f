# SequentialPointNet's distance thresholds assume clips of height 1.
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.SequentialPointNet
data:
  init_args:
    normalization: height
