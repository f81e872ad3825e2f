# The paper specifies no layer sizes for HOI4D; MSR's, with the benchmark's radius, are our choice.
extends: [../parts/hoi4d.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.PSTTransformer
      init_args:
        radius: 0.9
