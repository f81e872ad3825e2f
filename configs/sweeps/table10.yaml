title: "Table X: backbones that pool each frame"
note: >
  The paper's figures are single runs at their best test epoch, and its baselines are cited from
  the original papers. It gives no training settings for these backbones; ours are a guess.
seeds: [0, 1, 2]
columns:
  MSR: {data: msr, note: "The paper scores 297 videos, of which its evaluator counts 10 short ones as correct; cited baselines score 287."}
  NTU60 subject: {data: ntu60, set: {data.protocol: subject}}
  NTU60 view: {data: ntu60, set: {data.protocol: view}}
  NTU120 subject: {data: ntu120, set: {data.protocol: subject}}
  NTU120 setup: {data: ntu120, set: {data.protocol: setup}}
  UTD: {data: utd, note: The radius on UTD is our guess.}
rows:
  SequentialPointNet:
    config: ../{data}/sequential_pointnet.yaml
    paper: {MSR: 91.94, NTU60 subject: 90.3, NTU60 view: 97.6, NTU120 subject: 83.5, NTU120 setup: 95.4, UTD: 92.31}
  SequentialPointNet + MotionPDE:
    config: ../{data}/sequential_pointnet_motionpde.yaml
    baseline: SequentialPointNet
    paper: {MSR: 89.22, NTU60 subject: 88.4, NTU60 view: 96.1, NTU120 subject: 83.1, NTU120 setup: 93.5, UTD: 92.79}
  P4Transformer:
    config: ../{data}/p4transformer.yaml
    columns: &no_utd [MSR, NTU60 subject, NTU60 view, NTU120 subject, NTU120 setup]
    paper: {MSR: 90.94, NTU60 subject: 90.2, NTU60 view: 96.4, NTU120 subject: 86.4, NTU120 setup: 93.5}
    note: The cited figure is the original model's, which does not pool frames.
  P4Transformer + MotionPDE:
    config: ../{data}/p4transformer_motionpde.yaml
    columns: *no_utd
    baseline: P4Transformer
    paper: {MSR: 92.25, NTU60 subject: 88.6, NTU60 view: 95.8, NTU120 subject: 84.4, NTU120 setup: 93.0}
