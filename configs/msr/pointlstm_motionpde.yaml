extends: [pointlstm.yaml, ../parts/motionpde.yaml]
