title: "Table V: pre-training, then fine-tuning"
note: >
  The paper's figures are single runs at their best test epoch. Its code fine-tunes at the
  pre-training's radius of 0.1, and trains the baselines at 0.3. The rows at 0.1 are our controls.
seeds: [0, 1, 2]
columns:
  MSR: {data: msr, note: "The paper scores 297 videos, of which its evaluator counts 10 short ones as correct; cited baselines score 287."}
  UTD: {data: utd, note: The radius on UTD is our guess.}
pretraining:
  PSTNet MSR: {data: msr, config: ../msr/pstnet_pretrain.yaml}
  PST-Transformer MSR: {data: msr, config: ../msr/pst_transformer_pretrain.yaml}
  PSTNet NTU60: {data: ntu60, config: ../ntu60/pstnet_pretrain.yaml}
  PSTNet NTU60 dense: {data: ntu60, config: ../ntu60/pstnet_pretrain_dense.yaml}
rows:
  PSTNet:
    config: ../{data}/pstnet.yaml
    paper: {MSR: 90.57, UTD: 93.49}
  PSTNet at radius 0.1: &narrow_pstnet
    config: ../{data}/pstnet.yaml
    set: {model.backbone.radius: 0.1}
  PSTNet on MSR: &tuned_pstnet
    <<: *narrow_pstnet
    pretrained: PSTNet MSR
    baseline: [PSTNet, PSTNet at radius 0.1]
    paper: {MSR: 94.61, UTD: 95.34}
  PSTNet on NTU60:
    <<: *tuned_pstnet
    pretrained: PSTNet NTU60
    paper: {MSR: 90.23, UTD: 96.04}
  PSTNet on dense NTU60:
    <<: *tuned_pstnet
    pretrained: PSTNet NTU60 dense
    paper: {MSR: 93.60, UTD: 96.98}
  PST-Transformer:
    config: ../{data}/pst_transformer.yaml
    paper: {MSR: 94.33, UTD: 90.27}
  PST-Transformer at radius 0.1: &narrow_transformer
    config: ../{data}/pst_transformer.yaml
    set: {model.backbone.radius: 0.1}
  PST-Transformer on MSR:
    <<: *narrow_transformer
    pretrained: PST-Transformer MSR
    baseline: [PST-Transformer, PST-Transformer at radius 0.1]
    paper: {MSR: 97.30, UTD: 95.11}
