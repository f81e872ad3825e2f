title: DMT-Net's ablations
seeds: [0, 1, 2]
config: ../hdm05/dmtnet.yaml
columns:
  HDM05: {data: hdm05, note: Ten random halves are our reading of the paper's protocol 2.}
rows:
  DMT-Net: {paper: 81.52}
  no recursive layer:
    set: {model.backbone.recursive: false}
    baseline: DMT-Net
    note: The paper loses about 2.3 points.
  no activation:
    set: {model.backbone.activation: none}
    baseline: DMT-Net
    note: The paper loses about 1.4 points.
  3 x 3 kernels: {set: {model.backbone.kernel_size: 3}, baseline: DMT-Net}
  7 x 7 kernels: {set: {model.backbone.kernel_size: 7}, baseline: DMT-Net}
