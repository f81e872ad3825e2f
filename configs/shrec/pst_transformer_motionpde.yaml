extends: [pst_transformer.yaml, ../parts/motionpde.yaml]
