extends: [pptr.yaml, ../parts/motionpde.yaml]
