title: "Table I: action recognition"
note: The paper's figures are single runs at their best test epoch.
seeds: [0, 1, 2]
columns:
  MSR: {data: msr, note: "The paper scores 297 videos, of which its evaluator counts 10 short ones as correct; cited baselines score 287."}
  NTU60 subject: {data: ntu60, set: {data.protocol: subject}}
  NTU60 view: {data: ntu60, set: {data.protocol: view}}
  NTU120 subject: {data: ntu120, set: {data.protocol: subject}}
  NTU120 setup: {data: ntu120, set: {data.protocol: setup}}
  UTD: {data: utd, note: The radius on UTD is our guess.}
rows:
  PSTNet:
    config: ../{data}/pstnet.yaml
    paper: {MSR: 91.20, NTU60 subject: 88.83, NTU60 view: 96.5, NTU120 subject: 86.33, NTU120 setup: 93.8, UTD: 93.49}
  PSTNet at equal settings:
    config: ../msr/pstnet_motionpde.yaml
    set: {model.regularizer: null}
    columns: [MSR]
    note: Our control. The paper's baseline has a fifth of MotionPDE's rate, and fewer epochs.
  PSTNet + MotionPDE:
    config: ../{data}/pstnet_motionpde.yaml
    baseline: [PSTNet, PSTNet at equal settings]
    paper: {MSR: 94.28, NTU60 subject: 90.90, NTU60 view: 96.77, NTU120 subject: 88.72, NTU120 setup: 93.90, UTD: 95.58}
  PSTNet++:
    config: ../{data}/pstnet_pp.yaml
    columns: &no_utd [MSR, NTU60 subject, NTU60 view, NTU120 subject, NTU120 setup]
    paper: {MSR: 92.68, NTU60 subject: 91.4, NTU60 view: 96.7, NTU120 subject: 88.6, NTU120 setup: 93.8}
    note: &guessed The paper gives no training settings for this backbone; ours are a guess.
  PSTNet++ + MotionPDE:
    config: ../{data}/pstnet_pp_motionpde.yaml
    columns: *no_utd
    baseline: PSTNet++
    paper: {MSR: 95.22, NTU60 subject: 92.42, NTU60 view: 97.01, NTU120 subject: 89.11, NTU120 setup: 94.21}
    note: *guessed
  PST-Transformer:
    config: ../{data}/pst_transformer.yaml
    paper: {MSR: 93.73, NTU60 subject: 91.0, NTU60 view: 96.4, NTU120 subject: 87.5, NTU120 setup: 94.0, UTD: 90.27}
  PST-Transformer at equal settings:
    config: ../msr/pst_transformer_motionpde.yaml
    set: {model.regularizer: null}
    columns: [MSR]
    note: Our control. The paper's baseline has another rate, and fewer epochs.
  PST-Transformer + MotionPDE:
    config: ../{data}/pst_transformer_motionpde.yaml
    baseline: [PST-Transformer, PST-Transformer at equal settings]
    paper: {MSR: 96.63, NTU60 subject: 92.44, NTU60 view: 97.24, NTU120 subject: 89.11, NTU120 setup: 94.42, UTD: 91.99}
  PPTr:
    config: ../{data}/pptr.yaml
    columns: [MSR, UTD]
    paper: {MSR: 92.33, UTD: 89.07}
    note: *guessed
  PPTr + MotionPDE:
    config: ../{data}/pptr_motionpde.yaml
    columns: [MSR, UTD]
    baseline: PPTr
    paper: {MSR: 93.11, UTD: 91.40}
    note: *guessed
