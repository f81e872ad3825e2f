data:
  class_path: datamodules.NTUSkeletons
