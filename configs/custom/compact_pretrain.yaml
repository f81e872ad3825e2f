extends: [compact.yaml]
model:
  class_path: lightning_modules.Pretraining
