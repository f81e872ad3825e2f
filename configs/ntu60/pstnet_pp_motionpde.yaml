extends: [pstnet_pp.yaml, ../parts/motionpde.yaml]
