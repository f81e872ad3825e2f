data:
  class_path: datamodules.MSRSkeletons
