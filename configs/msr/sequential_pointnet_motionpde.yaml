extends: [sequential_pointnet.yaml, ../parts/motionpde.yaml]
