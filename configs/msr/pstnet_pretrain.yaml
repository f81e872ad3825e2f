extends: [pstnet.yaml, ../parts/msr_pretraining.yaml]
