extends: [../ntu60/pst_transformer_motionpde.yaml, ../parts/ntu120.yaml]
