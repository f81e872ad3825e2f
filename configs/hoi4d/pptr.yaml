# The paper specifies no layer sizes for HOI4D; those of the benchmark's PPTr are our choice.
extends: [../parts/hoi4d.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PPTr
      init_args:
        radius: 0.9
        channels: 2048
        mlp_channels: 1024
