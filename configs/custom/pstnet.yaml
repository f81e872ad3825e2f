# PSTNet with the paper's layer sizes and MSR's training hyperparameters. Requires a GPU.
extends: [../msr/pstnet.yaml]
data:
  class_path: datamodules.CustomPoints
