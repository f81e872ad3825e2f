title: DMT-Net's results
note: Our networks are stabilised, and trained with our own recipes; see docs/skeletons.md.
seeds: [0, 1, 2]
scores: [accuracy, macro_precision, macro_recall]
columns:
  Florence: {data: florence}
  HDM05: {data: hdm05, note: Ten random halves are our reading of the paper's protocol 2.}
  NTU60 subject: {data: ntu60, set: {data.protocol: subject}}
  NTU60 view: {data: ntu60, set: {data.protocol: view}}
  LSC subject: {data: lsc, note: &halves The halves are our own draw.}
  LSC sample: {data: lsc, set: {data.protocol: sample}, note: *halves}
rows:
  GRU: {config: "../{data}/gru.yaml"}
  DMT-Net: {config: "../{data}/dmtnet.yaml", baseline: GRU, paper: {HDM05: 81.52}}
  F-DMT-Net:
    config: ../{data}/f_dmtnet.yaml
    baseline: [DMT-Net, GRU]
    paper: {Florence: 99.55, HDM05: 85.30}
