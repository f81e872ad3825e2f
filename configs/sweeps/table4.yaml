title: "Table IV: action segmentation"
seeds: [0, 1, 2]
scores: [accuracy, edit, f1_at_10, f1_at_25, f1_at_50]
columns:
  HOI4D:
    data: hoi4d
    note: The paper's figures are from the leaderboard; ours are on 500 held-out training videos.
rows:
  PPTr:
    config: ../hoi4d/pptr.yaml
    paper: {HOI4D: {accuracy: 77.4, edit: 80.1, f1_at_10: 81.7, f1_at_25: 78.5, f1_at_50: 69.5}}
  PPTr + MotionPDE:
    config: ../hoi4d/pptr_motionpde.yaml
    baseline: PPTr
    paper: {HOI4D: {accuracy: 82.42, edit: 87.24, f1_at_10: 88.52, f1_at_25: 86.62, f1_at_50: 80.10}}
  PST-Transformer:
    config: ../hoi4d/pst_transformer.yaml
    paper: {HOI4D: {accuracy: 79.22, edit: 59.91, f1_at_10: 65.39, f1_at_25: 62.66, f1_at_50: 54.64}}
  PST-Transformer + MotionPDE:
    config: ../hoi4d/pst_transformer_motionpde.yaml
    baseline: PST-Transformer
    paper: {HOI4D: {accuracy: 83.21, edit: 76.40, f1_at_10: 79.39, f1_at_25: 77.36, f1_at_50: 71.00}}
