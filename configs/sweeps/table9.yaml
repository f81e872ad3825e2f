title: "Table IX: clip accuracy"
note: The paper's figures are single runs. It has no clips of short videos; we score one of each.
seeds: [0, 1, 2]
scores: [clip_accuracy]
columns:
  MSR: {data: msr}
  UTD: {data: utd, note: The radius on UTD is our guess.}
rows:
  PSTNet:
    config: ../{data}/pstnet.yaml
    paper: {MSR: 85.06, UTD: 90.95}
  PSTNet at equal settings:
    config: ../msr/pstnet_motionpde.yaml
    set: {model.regularizer: null}
    columns: [MSR]
  PSTNet + MotionPDE:
    config: ../{data}/pstnet_motionpde.yaml
    baseline: [PSTNet, PSTNet at equal settings]
    paper: {MSR: 88.39, UTD: 92.57}
