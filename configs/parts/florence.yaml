# Subjects use either hand, so training clips are randomly mirrored.
data:
  class_path: datamodules.Florence3D
  init_args:
    mirror: true
