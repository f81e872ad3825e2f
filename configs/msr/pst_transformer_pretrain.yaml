extends: [pst_transformer.yaml, ../parts/msr_pretraining.yaml]
