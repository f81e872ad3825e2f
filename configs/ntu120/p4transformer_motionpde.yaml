extends: [../ntu60/p4transformer_motionpde.yaml, ../parts/ntu120.yaml]
