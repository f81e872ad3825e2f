extends: [../ntu60/pstnet_motionpde.yaml, ../parts/ntu120.yaml]
