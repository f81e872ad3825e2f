# DMT-Net with the paper's layer sizes for Florence. The velocity channel and the weight decay are
# our additions.
extends: [skeletons.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.DMTNet
      init_args:
        velocity: true
    optimizer:
      init_args:
        weight_decay: 0.01
