title: "Table VII: MotionPDE's settings, on PSTNet"
note: The paper's figures are single runs at their best test epoch.
seeds: [0, 1, 2]
config: ../msr/pstnet_motionpde.yaml
columns:
  MSR: {data: msr, note: "The paper scores 297 videos, of which its evaluator counts 10 short ones as correct; cited baselines score 287."}
rows:
  PSTNet:
    set: {model.regularizer: null, model.optimizer.lr: 0.01, trainer.max_epochs: 35}
    paper: 91.2
  PSTNet at equal settings: {set: {model.regularizer: null}}
  full MotionPDE:
    baseline: [PSTNet, PSTNet at equal settings]
    paper: 94.28
    note: D is 256, as in the released code; the paper's caption says 512.
  no spectral step: {set: {model.regularizer.spectral: false}, baseline: full MotionPDE, paper: 92.25}
  D 128: {set: {model.regularizer.hidden_channels: 128}, baseline: full MotionPDE, paper: 92.76}
  D 512: {set: {model.regularizer.hidden_channels: 512}, baseline: full MotionPDE, paper: 93.03}
  D 1024: {set: {model.regularizer.hidden_channels: 1024}, baseline: full MotionPDE, paper: 92.92}
  O 8: {set: {model.regularizer.operators: 8}, baseline: full MotionPDE, paper: 92.92}
  O 24: {set: {model.regularizer.operators: 24}, baseline: full MotionPDE, paper: 93.60}
  O 32: {set: {model.regularizer.operators: 32}, baseline: full MotionPDE, paper: 91.91}
  2 tokens: {set: {model.regularizer.tokens: 2}, baseline: full MotionPDE, paper: 91.58}
  6 tokens: {set: {model.regularizer.tokens: 6}, baseline: full MotionPDE, paper: 93.60}
  8 tokens: {set: {model.regularizer.tokens: 8}, baseline: full MotionPDE, paper: 92.94}
