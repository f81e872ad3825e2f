# Self-supervised pre-training of the compact model.
extends: [compact.yaml]
model:
  class_path: lightning_modules.Pretraining
