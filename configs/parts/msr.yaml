# MSR-Action3D, with the clip format of the MotionPDE paper.
data:
  class_path: datamodules.MSRAction3D
  init_args:
    frames: 24
    frame_stride: 1
    points: 2048
    batch_size: 32
    augmentation:
      stretch: 0.1
