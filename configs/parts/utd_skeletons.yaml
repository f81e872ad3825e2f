data:
  class_path: datamodules.UTDSkeletons
