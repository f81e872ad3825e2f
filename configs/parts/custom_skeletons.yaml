# Custom skeleton data; see docs/your-data.md.
data:
  class_path: datamodules.CustomSkeletons
