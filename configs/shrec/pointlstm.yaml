# For the paper's results without the hand bounding box, add --data.hand_box false.
extends: [../parts/shrec.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PointLSTM
    optimizer:
      init_args:
        lr: 0.001
