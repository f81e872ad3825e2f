data:
  class_path: datamodules.HDM05
