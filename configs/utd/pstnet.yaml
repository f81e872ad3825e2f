# The paper specifies no radius for UTD-MHAD. Our choice is MSR's 0.3 in the unit ball.
extends: [../parts/utd.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTNet
