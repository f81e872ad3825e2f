# The original PSTNet++ model for NTU: its radius of 0.1 is in units of 655.35 mm, and its temporal
# strides require 23 frames.
extends: [../parts/ntu.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTNetPP
      init_args:
        radius: 0.1
        strides: original_ntu
        temporal_norm: true
    head:
      class_path: motionfold.heads.ClipHead
      init_args:
        pooling: mean_max
data:
  init_args:
    frames: 23
    normalization: fixed
    unit: 655.35
