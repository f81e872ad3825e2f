extends: [p4transformer.yaml, ../parts/motionpde.yaml]
