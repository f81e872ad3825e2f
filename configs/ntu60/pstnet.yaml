# The paper specifies no radius for NTU. Our choice is 0.1 in the unit ball, from the original
# implementations of the transformer backbones.
extends: [../parts/ntu.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTNet
      init_args:
        radius: 0.1
