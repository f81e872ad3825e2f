# The training hyperparameters of the DMT-Net paper; apply after any dmtnet.yaml. The recurrent
# state stays normalized, because it overflows otherwise. The batch size is our choice.
model:
  init_args:
    backbone:
      init_args:
        velocity: false
    head:
      init_args:
        norm: none
    optimizer:
      class_path: motionfold.optim.rmsprop.TensorFlowRMSProp
      init_args:
        lr: 0.003
        momentum: 0.9
        eps: 1.0e-10
    schedule:
      warmup: 0.0
      decay: none
    label_smoothing: 0.0
data:
  init_args:
    batch_size: 32
    views: 1
    crop: 0.0
    mirror: false
    augmentation:
      rotation: [45, 45, 45]
trainer:
  max_epochs: 500
  gradient_clip_val: null
