title: "Table III: gesture recognition on SHREC 2017"
note: The paper's figures are single runs at their best test epoch.
seeds: [0, 1, 2]
data: shrec
columns:
  hand box: {}
  background:
    set: {data.hand_box: false}
    note: From raw frames, how the background is sampled is our guess.
rows:
  PointLSTM:
    config: ../shrec/pointlstm.yaml
    paper: {hand box: 94.7, background: 92.50}
  PointLSTM + MotionPDE:
    config: ../shrec/pointlstm_motionpde.yaml
    baseline: PointLSTM
    paper: {hand box: 95.83, background: 93.69}
  PST-Transformer small:
    config: ../shrec/pst_transformer.yaml
    columns: [hand box]
    paper: 90.47
  PST-Transformer small + MotionPDE:
    config: ../shrec/pst_transformer_motionpde.yaml
    columns: [hand box]
    baseline: PST-Transformer small
    paper: 91.90
