title: Does MotionPDE help the compact model?
note: Every row has the same optimiser, rate and epochs. Pre-training adds six epochs of its own.
seeds: [0, 1, 2, 3, 4]
columns:
  MSR: {data: msr}
  UTD: {data: utd}
pretraining:
  MSR: {data: msr, config: ../msr/compact_pretrain.yaml}
rows:
  baseline: &plain
    config: ../{data}/compact.yaml
    set: {model.regularizer: null}
  end to end:
    config: ../{data}/compact.yaml
    baseline: baseline
  pre-trained on MSR:
    <<: *plain
    pretrained: MSR
    baseline: baseline
