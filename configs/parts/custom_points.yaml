# Custom point cloud or depth videos; see docs/your-data.md. The clip format is that of
# msr/compact.yaml.
data:
  class_path: datamodules.CustomPoints
  init_args:
    frames: 12
    frame_stride: 2
    points: 512
    batch_size: 16
    augmentation:
      stretch: 0.1
      rotation: [5, 15, 5]
trainer:
  max_epochs: 6
