extends: [pstnet_pretrain.yaml]
data:
  init_args:
    frame_stride: 1
trainer:
  max_epochs: 3
