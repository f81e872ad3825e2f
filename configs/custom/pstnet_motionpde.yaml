extends: [../msr/pstnet_motionpde.yaml]
data:
  class_path: datamodules.CustomPoints
