title: "Table VIII: pooling over time in the spatial view"
note: The paper's figures are single runs at their best test epoch.
seeds: [0, 1, 2]
columns:
  MSR: {data: msr, note: "The paper scores 297 videos, of which its evaluator counts 10 short ones as correct; cited baselines score 287."}
rows:
  PSTNet with pooling: {config: ../msr/pstnet_motionpde.yaml, paper: 94.28}
  PSTNet without:
    config: ../msr/pstnet_motionpde.yaml
    set: &unpooled {model.regularizer.temporal_pooling: false}
    baseline: PSTNet with pooling
    paper: 94.95
  PST-Transformer with pooling: {config: ../msr/pst_transformer_motionpde.yaml, paper: 96.63}
  PST-Transformer without:
    config: ../msr/pst_transformer_motionpde.yaml
    set: *unpooled
    baseline: PST-Transformer with pooling
    paper: 95.96
