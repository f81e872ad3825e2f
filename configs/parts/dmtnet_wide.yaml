# DMT-Net with the paper's layer sizes for HDM05 and NTU.
extends: [dmtnet.yaml]
model:
  init_args:
    backbone:
      init_args:
        conv_channels: [8, 16]
