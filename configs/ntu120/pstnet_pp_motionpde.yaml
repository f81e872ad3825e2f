extends: [../ntu60/pstnet_pp_motionpde.yaml, ../parts/ntu120.yaml]
