# The SPDNet baseline. Requires the spdnet extra: pip install ".[spdnet]"
extends: [skeletons.yaml]
model:
  init_args:
    backbone:
      class_path: motionfold.backbones.SPDNet
