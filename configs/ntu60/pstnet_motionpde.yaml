extends: [pstnet.yaml, ../parts/motionpde.yaml]
